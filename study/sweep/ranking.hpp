// Ranks the choices of a sweep by a metric, and describes the ranking for the terminal and for report.html. A
// choice is one combination of the values of the --vary flags.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "study/sweep/sweep.hpp"

namespace verbatim::study {

// Parses the value of --rank-by. Throws InputError.
RankingMetric parse_ranking_metric(const std::string& text, const Scenario& scenario);

// One metric of one choice, over all its seeds.
struct ChoiceStats {
  std::size_t choice;  // an index into Sweep::choices
  std::size_t run_count = 0;
  std::size_t passed_count = 0;
  // The mean, minimum and maximum are set only if every run has measured the metric.
  std::optional<double> mean{};
  double min = 0;
  double max = 0;
  // A run that did not pass counts as worse than any that did. This is null if no run has ended.
  const SweepPoint* worst_run = nullptr;

  bool has_all_passed() const { return passed_count == run_count; }
};

// Returns an entry for each choice, in the order of the choices.
std::vector<ChoiceStats> compute_choice_stats(const Sweep& sweep, const RankingMetric& metric);
// Returns the choices from best to worst. A choice with a run that did not pass comes after all others.
std::vector<ChoiceStats> rank_choices(const Sweep& sweep);

// The ranking as a table with a header row, and the alignment of that table's columns.
std::vector<Row> ranking_rows(const Sweep& sweep);
std::string ranking_alignment(const Sweep& sweep);
// A few sentences that say how many runs pass, and which choice is best.
std::string describe_outcome(const Sweep& sweep);

}  // namespace verbatim::study
