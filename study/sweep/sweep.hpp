// A sweep runs one scenario with many settings and seeds, and ranks the settings by a metric. This file holds
// its plan and its results so far. grid.hpp defines axes and choices, runner.hpp runs the sweep, and
// ranking.hpp ranks the results.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "study/sweep/grid.hpp"
#include "study/sweep/stored_run.hpp"

namespace verbatim::study {

// One run of the sweep: a choice with a seed.
struct SweepPoint {
  std::size_t choice;  // an index into Sweep::choices
  std::uint64_t seed;
  std::string name{};                   // of the run's files
  std::uint64_t inputs_hash = 0;        // see Provenance
  std::uint64_t stale_run_id = 0;       // a stored run from an earlier sweep that cannot be reused, or 0
  std::optional<RunSummary> summary{};  // set when the run is over

  bool has_passed() const { return summary && summary->status == kPass; }
};

// The metric by which the choices are ranked.
struct RankingMetric {
  std::string name;    // as it is written in an expectation
  std::string column;  // as it is written in results.csv
  Unit unit = Unit::kCount;
  bool is_higher_better = false;
};

struct Sweep {
  std::string title;            // the path of the scenario
  std::string repeat_command;   // the command line that repeats the sweep
  std::string scenario_text{};  // the scenario of the first valid choice, with every default filled in
  std::filesystem::path folder;
  std::vector<Axis> axes;
  std::vector<Choice> choices;
  std::vector<SweepPoint> points{};  // sorted by choice, and then by seed
  RankingMetric ranking_metric{};
  std::uint64_t shared_inputs_hash = 0;  // of what all runs have in common: the scenario's text and the flags
  std::uint64_t environment_hash = 0;    // of the variables that the runs' processes inherit
  std::map<std::string, std::uint64_t> data_file_hashes{};  // for each file that a scenario refers to

  std::filesystem::path run_file(const SweepPoint& point, std::string_view extension) const {
    return folder / "runs" / (point.name + std::string(extension));
  }
};

// The contents of results.csv and of report.html.
std::string to_csv(const Sweep& sweep);
std::string to_html(const Sweep& sweep);

}  // namespace verbatim::study
