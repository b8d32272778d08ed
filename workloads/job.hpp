// The file through which a launcher gives flows to its ranks and gets their outcomes back. All map it, so an
// outcome survives a rank that hangs or is killed later. It is private to one build, and is never stored.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "workloads/flow.hpp"

namespace verbatim::workloads {

class Job {
 public:
  // Writes a new job into an empty file. Both throw std::system_error.
  Job(int file, std::span<const Flow> flows, const Transport& transport);
  explicit Job(int file);

  const Transport& transport() const { return header().transport; }
  std::span<const Flow> flows() const;
  std::span<Outcome> outcomes() const;

 private:
  struct Header {
    std::uint64_t flows;
    Transport transport;
  };

  static std::size_t size_for(std::size_t flows);
  void map(int file, std::size_t size);
  Header& header() const { return *static_cast<Header*>(mapping_.get()); }

  std::shared_ptr<void> mapping_;
};

}  // namespace verbatim::workloads
