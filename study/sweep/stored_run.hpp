// What a sweep keeps of each run, in the file runs/NAME.done: a summary for the sweep's reports, and the
// facts that decide whether a later sweep may reuse the run. This file is written last, so it also marks the
// run as done.
#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "study/report/report.hpp"

namespace verbatim::study {

struct RunSummary {
  // One numeric column of results.csv.
  struct Column {
    std::string name;
    std::optional<double> value;
  };

  ExitStatus status = kCannotRun;
  std::string reasons{};                       // why the run did not pass
  std::string digest{};                        // empty if the run produced no result
  std::vector<Column> columns{};               // the metrics of the run and its workloads, and the inventory
  std::vector<double> completion_quantiles{};  // in nanoseconds
  std::vector<std::string> causes{};           // the sentences that explain the run's congestion
  std::set<std::string> warning_rules{};

  std::optional<double> value_of(std::string_view column_name) const;
};

// Everything that determined a run's result.
struct Provenance {
  std::uint64_t inputs_hash = 0;  // of the scenario, its data files, the flags and the Verbatim binary
  std::uint64_t run_id = 0;       // random and never 0; it tells two runs of the same point apart
  // The run reached its end with a pass or a failure, and every file that it read is known.
  bool is_final = false;
  std::uint64_t environment_hash = 0;          // of the variables that the run's processes inherited
  std::vector<supervisor::FileState> files{};  // the files that those processes read

  // Whether running it again now would have exactly the same inputs.
  bool is_reusable(std::uint64_t current_environment_hash) const;
};

struct StoredRun {
  RunSummary summary;
  Provenance provenance;
};

RunSummary summarize_run(const Report& report);
Provenance provenance_of(const Result& result, std::uint64_t inputs_hash, std::uint64_t environment_hash);
void store_run(const std::filesystem::path& file, const StoredRun& run);
// Returns nothing if the file is missing or damaged, or if its run had other inputs.
std::optional<StoredRun> load_run(const std::filesystem::path& file, std::uint64_t inputs_hash);

}  // namespace verbatim::study
