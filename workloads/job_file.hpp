// The job file carries the plans from the `verbatim` command to its rank processes, and carries their
// outcomes back. Every process maps the same file, so an outcome survives even if its rank later hangs or is
// killed. The format is private to one build of Verbatim, and the file is never stored.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "workloads/traffic.hpp"

namespace verbatim::workloads {

// A mapping of a job file. All constructors throw std::system_error on failure.
class JobFile {
 public:
  // Writes a new job into the empty file that is open as `fd`.
  JobFile(int fd, const Traffic& traffic, const TransportOptions& transport);
  // Maps a job that another process has written.
  explicit JobFile(int fd);
  // Makes a private copy from the `bytes()` of another job. Ranks on hardware use this, because their
  // machines share no file.
  explicit JobFile(std::span<const std::byte> bytes);

  const TransportOptions& transport() const { return header().transport; }
  std::span<const Flow> flows() const { return view<const Flow>(header().flows); }
  // The plan is empty for a rank that takes no part in the job.
  Plan plan(std::uint32_t rank) const;
  // The whole file.
  std::span<const std::byte> bytes() const;
  Outcomes outcomes() const;
  // The part of the file that holds all outcomes.
  std::span<std::byte> outcome_bytes() const { return view<std::byte>(header().all_outcomes); }

 private:
  // Where an array is in the file.
  struct Extent {
    std::uint64_t offset;
    std::uint64_t bytes;
  };
  struct PlanEntry {
    std::uint32_t rank;
    std::uint64_t memory_bytes;
    Extent flow_ends;
    Extent steps;
    Extent streams;
    Extent fills;
  };
  struct Header {
    TransportOptions transport;
    Extent flows;
    Extent plan_entries;
    Extent all_outcomes;  // covers the next three, and ends where the file ends
    Extent flow_outcomes;
    Extent part_outcomes;
    Extent check_outcomes;
  };

  void map(int fd);
  const Header& header() const { return *static_cast<const Header*>(mapping_.get()); }
  template <class T>
  std::span<T> view(Extent extent) const {
    std::byte* const start = static_cast<std::byte*>(mapping_.get()) + extent.offset;
    return {reinterpret_cast<T*>(start), extent.bytes / sizeof(T)};
  }

  std::shared_ptr<void> mapping_;
};

}  // namespace verbatim::workloads
