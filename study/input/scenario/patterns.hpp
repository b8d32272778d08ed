// The readers of the built-in workloads.
#pragma once

#include "study/input/scenario/reader.hpp"
#include "workloads/patterns.hpp"

namespace verbatim::study {

// A workload that is being read.
struct Draft {
  Reader& reader;
  const Field& field;
  Workload& workload;

  // Sets the workload's.
  std::vector<std::uint32_t> ranks(std::size_t least = 2) const;
  // With its start and class.
  workloads::Flow shape() const;
  std::uint64_t seed() const;
  std::uint32_t repeat() const;
  workloads::Placement placement() const;
  // Into so many groups as `groups` says, of two ranks or more.
  std::vector<std::vector<std::uint32_t>> groups() const;
  // Refuses what would pass a limit. Call it before making them.
  void count(double flows, double messages) const;
  void count_time(double time_ns) const;
};

struct PatternKind {
  std::string_view name;
  Words keys;
  void (*read)(const Draft& draft);
  bool prefers_nvlink = false;
};

// Plain flows, and what depends on others.
std::vector<PatternKind> flow_patterns();
std::vector<PatternKind> job_patterns();

}  // namespace verbatim::study
