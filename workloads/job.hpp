// The file through which a launcher gives plans to its ranks and gets their outcomes back. All map it, so an
// outcome survives a rank that hangs or is killed later. It is private to one build, and is never stored.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "workloads/traffic.hpp"

namespace verbatim::workloads {

class Job {
 public:
  // Writes a new job into an empty file. Both throw std::system_error.
  Job(int file, const Traffic& traffic, const Transport& transport);
  explicit Job(int file);
  // A copy of another's bytes, for this process alone.
  explicit Job(std::span<const std::byte> bytes);

  const Transport& transport() const { return header().transport; }
  std::span<const Flow> flows() const { return view<const Flow>(header().flows); }
  // Empty for a rank that has no part in the job.
  Plan plan(std::uint32_t rank) const;
  // The whole file.
  std::span<const std::byte> bytes() const {
    return view<const std::byte>({0, header().outcomes.offset + header().outcomes.bytes});
  }
  Outcomes outcomes() const;
  // All the bytes that those point to.
  std::span<std::byte> outcome_bytes() const { return view<std::byte>(header().outcomes); }

 private:
  struct Extent {
    std::uint64_t offset;
    std::uint64_t bytes;
  };
  struct Entry {
    std::uint32_t rank;
    std::uint64_t bytes;
    Extent ends, steps, lanes, fills;
  };
  struct Header {
    Transport transport;
    Extent flows, entries, outcomes, flow_outcomes, part_outcomes, check_outcomes;
  };

  void map(int file);
  const Header& header() const { return *static_cast<const Header*>(mapping_.get()); }
  template <class T>
  std::span<T> view(Extent extent) const {
    return {reinterpret_cast<T*>(static_cast<std::byte*>(mapping_.get()) + extent.offset),
            extent.bytes / sizeof(T)};
  }

  std::shared_ptr<void> mapping_;
};

}  // namespace verbatim::workloads
