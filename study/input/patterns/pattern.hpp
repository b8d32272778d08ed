// A pattern is a built-in workload, such as `incast` or `all_reduce`. Each has a function that reads its keys
// from the scenario, and a row in one of the tables declared below. The traffic itself is generated in the
// top-level workloads/ folder. docs/workloads.md describes every pattern.
#pragma once

#include "study/input/scenario/read_context.hpp"
#include "workloads/patterns.hpp"

namespace verbatim::study {

using RankGroups = std::vector<std::vector<std::uint32_t>>;

// The argument of a pattern's read function, with helpers for the keys that many patterns have. The function
// must fill in one of two things:
// - workload.flows, if the flows do not depend on each other.
// - workload.script and workload.ranks otherwise. The script is a function that is called later, to add the
//   workload's steps and their dependencies to a workloads::Builder.
struct PatternReader {
  ReadContext& context;
  const Field& field;  // The workload's map in the scenario.
  Workload& workload;

  // Reads `ranks`, and also stores them in workload.ranks.
  std::vector<std::uint32_t> read_ranks(std::size_t min_count = 2) const;
  // Reads `ranks`, `groups` and `placement`. The groups have the same size, which is at least 2.
  RankGroups read_groups() const;
  workloads::Placement read_placement() const;
  // Reads `repeat`, and also stores it in workload.repeat.
  std::uint32_t read_repeat() const;
  // Reads a required size of at least one byte. `example` is a valid value, for the error message.
  std::uint64_t read_nonzero_size(std::string_view key, std::string_view example) const;

  // Returns a flow that has only the workload's start time and priority.
  workloads::Flow default_flow() const;
  // Each workload has its own seed, which is derived from the scenario's.
  std::uint64_t seed() const;

  // These add to the scenario's totals of flows, of messages, and of simulated time spent computing or
  // waiting, and fail if a total passes its limit. Call them before generating the flows, so that an
  // oversized workload is refused before it uses memory.
  void add_to_flow_total(double flows) const;
  void add_to_message_total(double messages) const;
  void add_to_wait_total(double wait_ns) const;

  [[noreturn]] void fail_without_flows() const;
};

struct PatternKind {
  std::string_view name;  // The value of the `pattern` key.
  Words keys;  // The pattern's own keys, without those that read_workload.cpp reads for all patterns.
  void (*read)(const PatternReader& reader);
  bool prefers_nvlink = false;  // Whether `inside_hosts` defaults to `nvlink`.
};

// Each of these tables is defined in the file of its name.
std::vector<PatternKind> flow_patterns();
std::vector<PatternKind> collective_patterns();
std::vector<PatternKind> language_model_patterns();
std::vector<PatternKind> compute_and_replay_patterns();

std::vector<PatternKind> all_patterns();

// Returns `keys` followed by `more`.
Words concat_keys(Words keys, const Words& more);

}  // namespace verbatim::study
