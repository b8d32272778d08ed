// A "choice" takes one value from each --vary flag (an "axis"), and a "point" is one run: a choice with a
// seed.
#include "study/sweep/ranking.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <span>

#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

// Turns a value of the metric into a number for which lower is always better.
double sort_key_of(const std::optional<double>& value, const RankingMetric& metric) {
  return metric.is_higher_better ? -value.value_or(0) : value.value_or(0);
}

// `points` are all the points of one choice.
ChoiceStats stats_of(std::span<const SweepPoint> points, const RankingMetric& metric) {
  const auto badness_of = [&](const SweepPoint& point) {
    return std::pair(!point.has_passed(), sort_key_of(point.summary->value_of(metric.column), metric));
  };
  ChoiceStats stats{.choice = points.front().choice};
  std::vector<double> values;
  for (const SweepPoint& point : points) {
    if (!point.summary) continue;
    ++stats.run_count;
    if (point.has_passed()) ++stats.passed_count;
    if (const std::optional<double> value = point.summary->value_of(metric.column)) values.push_back(*value);
    if (stats.worst_run == nullptr || badness_of(point) > badness_of(*stats.worst_run))
      stats.worst_run = &point;
  }
  if (values.empty() || values.size() < stats.run_count) return stats;
  stats.mean = std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
  stats.min = std::ranges::min(values);
  stats.max = std::ranges::max(values);
  return stats;
}

bool has_column(const Sweep& sweep, std::string_view column) {
  return std::ranges::any_of(sweep.points, [&](const SweepPoint& point) {
    return point.summary && point.summary->value_of(column);
  });
}

// The inventory (the fabric's parts, cost and power) is the same for every seed, so any run of the choice can
// supply it.
std::string inventory_cell(const ChoiceStats& stats, std::string_view column) {
  if (stats.worst_run == nullptr) return "-";
  const std::optional<double> value = stats.worst_run->summary->value_of(column);
  return value ? fmt::format("{:.0f}", *value) : "-";
}

}  // namespace

RankingMetric parse_ranking_metric(const std::string& text, const Scenario& scenario) {
  std::vector<std::string_view> workload_names;
  workload_names.reserve(scenario.workloads.size());
  for (const Workload& workload : scenario.workloads) workload_names.emplace_back(workload.name);
  try {
    // The metric is written as in an expectation, so it is parsed as the left side of one.
    const Expectation parsed = parse_expectation(text + " > 0", workload_names, /*rule_names=*/{});
    const MetricInfo& metric = metric_info(parsed.metric);
    const std::string prefix = parsed.workload ? scenario.workloads[*parsed.workload].name + "." : "";
    const std::string name = prefix + std::string(metric.name);
    const bool is_rate = metric.unit == Unit::kGbps || metric.unit == Unit::kGigabytesPerSecond;
    const bool counts_successes =
        parsed.metric == Metric::kFlowsCompleted || parsed.metric == Metric::kBytesVerified;
    return {.name = name,
            .column = name + std::string(metric.unit_suffix),
            .unit = metric.unit,
            .is_higher_better = is_rate || counts_successes};
  } catch (const ValueError& error) {
    throw InputError("--rank-by", error.what());
  }
}

std::vector<ChoiceStats> compute_choice_stats(const Sweep& sweep, const RankingMetric& metric) {
  std::vector<ChoiceStats> all_stats;
  for (auto first = sweep.points.begin(); first != sweep.points.end();) {
    const auto end = std::find_if(first, sweep.points.end(),
                                  [&](const SweepPoint& point) { return point.choice != first->choice; });
    all_stats.push_back(stats_of({first, end}, metric));
    first = end;
  }
  return all_stats;
}

std::vector<ChoiceStats> rank_choices(const Sweep& sweep) {
  std::vector<ChoiceStats> ranking = compute_choice_stats(sweep, sweep.ranking_metric);
  std::ranges::stable_sort(ranking, {}, [&](const ChoiceStats& stats) {
    return std::tuple(!stats.has_all_passed(), !stats.mean, sort_key_of(stats.mean, sweep.ranking_metric));
  });
  return ranking;
}

std::vector<Row> ranking_rows(const Sweep& sweep) {
  Row inventory_columns;
  for (const char* column : {"cost", "power_w"}) {
    if (has_column(sweep, column)) inventory_columns.emplace_back(column);
  }
  Row header{"#"};
  for (const Axis& axis : sweep.axes) header.push_back(axis.title);
  header.insert(header.end(), {sweep.ranking_metric.name + ": mean", "least", "most", "to best", "passed"});
  header.insert(header.end(), inventory_columns.begin(), inventory_columns.end());

  std::vector<Row> rows{header};
  const std::vector<ChoiceStats> ranking = rank_choices(sweep);
  const double best_mean = ranking[0].mean.value_or(0);
  for (const ChoiceStats& stats : ranking) {
    Row row{std::to_string(rows.size())};
    const Choice& choice = sweep.choices[stats.choice];
    row.insert(row.end(), choice.value_labels.begin(), choice.value_labels.end());
    for (const double value : {stats.mean.value_or(0), stats.min, stats.max})
      row.push_back(stats.mean ? format_metric(value, sweep.ranking_metric.unit) : "-");
    row.push_back(stats.mean && best_mean > 0 ? fmt::format("{:.2f}x", *stats.mean / best_mean) : "-");
    row.push_back(fmt::format("{} of {}", stats.passed_count, stats.run_count));
    for (const std::string& column : inventory_columns) row.push_back(inventory_cell(stats, column));
    rows.push_back(std::move(row));
  }
  return rows;
}

// The axes' values are aligned to the left, and the numbers to the right.
std::string ranking_alignment(const Sweep& sweep) {
  constexpr std::size_t kMaxNumberColumns = 7;  // five that every table has, and `cost` and `power_w`
  return ">" + std::string(sweep.axes.size(), '<') + std::string(kMaxNumberColumns, '>');
}

std::string describe_outcome(const Sweep& sweep) {
  const std::vector<ChoiceStats> ranking = rank_choices(sweep);
  std::size_t failed_count = 0;
  for (const ChoiceStats& stats : ranking) failed_count += stats.run_count - stats.passed_count;
  std::string text = failed_count == 0
                         ? fmt::format("All {} runs pass.", sweep.points.size())
                         : fmt::format("{} of {} runs do not pass.", failed_count, sweep.points.size());
  const ChoiceStats& best = ranking[0];
  if (ranking.size() == 1 || !best.mean || !best.has_all_passed()) return text;
  text +=
      fmt::format(" The best choice by {} is \"{}\", with {}.", sweep.ranking_metric.name,
                  sweep.choices[best.choice].label(), format_metric(best.mean, sweep.ranking_metric.unit));
  const ChoiceStats& second = ranking[1];
  const bool ranges_overlap = second.min <= best.max && best.min <= second.max;
  if (second.mean && second.has_all_passed() && ranges_overlap) {
    text += fmt::format(" The next, \"{}\", {}.", sweep.choices[second.choice].label(),
                        second.mean == best.mean ? "does as well" : "lies within the spread over seeds");
  }
  return text;
}

}  // namespace verbatim::study
