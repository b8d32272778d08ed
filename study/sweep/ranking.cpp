#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "study/input/text/quantity.hpp"
#include "study/sweep/sweep.hpp"

namespace verbatim::study {
namespace {

bool has_figure(const Sweep& sweep, std::string_view name) {
  return std::ranges::any_of(
      sweep.points, [&](const Point& point) { return point.outcome && point.outcome->figure(name); });
}

std::string figure_or_dash(const Standing& standing, std::string_view name) {
  const auto value = standing.worst != nullptr && standing.worst->outcome
                         ? standing.worst->outcome->figure(name)
                         : std::nullopt;
  return value ? fmt::format("{:.0f}", *value) : "-";
}

}  // namespace

Criterion parse_criterion(const std::string& text, const Scenario& scenario) {
  std::vector<std::string_view> workloads;
  workloads.reserve(scenario.workloads.size());
  for (const Workload& workload : scenario.workloads) workloads.emplace_back(workload.name);
  try {
    const Expectation parsed = parse_expectation(text + " > 0", workloads, {});
    const MetricInfo& metric = info(parsed.metric);
    const std::string name =
        (parsed.workload ? scenario.workloads[*parsed.workload].name + "." : "") + std::string(metric.name);
    return {name, name + std::string(metric.suffix), metric.unit,
            metric.unit == Unit::kGbps || metric.unit == Unit::kGigabytesPerSecond ||
                parsed.metric == Metric::kFlowsCompleted || parsed.metric == Metric::kBytesVerified};
  } catch (const ValueError& error) {
    throw InputError("--rank-by", error.what());
  }
}

std::vector<Standing> standings(const Sweep& sweep, const Criterion& criterion) {
  std::vector<Standing> all;
  for (auto first = sweep.points.begin(); first != sweep.points.end();) {
    Standing& standing = all.emplace_back(Standing{first->choice});
    std::vector<double> values;
    std::pair<bool, double> worst;
    for (; first != sweep.points.end() && first->choice == standing.choice; ++first) {
      const Point& point = *first;
      if (!point.outcome) continue;
      ++standing.runs;
      standing.passed += point.outcome->status == kPass ? 1 : 0;
      const std::optional<double> value = point.outcome->figure(criterion.column);
      if (value) values.push_back(*value);
      const std::pair badness(point.outcome->status != kPass,
                              value.value_or(0) * (criterion.more_is_better ? -1 : 1));
      if (standing.worst != nullptr && badness <= worst) continue;
      standing.worst = &point;
      worst = badness;
    }
    if (values.empty() || values.size() < standing.runs) continue;
    double sum = 0;
    for (const double value : values) sum += value;
    standing.mean = sum / static_cast<double>(values.size());
    standing.least = std::ranges::min(values);
    standing.most = std::ranges::max(values);
  }
  return all;
}

std::vector<Standing> ranking(const Sweep& sweep) {
  std::vector<Standing> all = standings(sweep, sweep.criterion);
  std::ranges::stable_sort(all, {}, [&](const Standing& each) {
    return std::tuple(each.passed < each.runs, !each.mean,
                      each.mean.value_or(0) * (sweep.criterion.more_is_better ? -1 : 1));
  });
  return all;
}

std::vector<Row> ranking_rows(const Sweep& sweep) {
  std::vector<Row> rows{{"#"}};
  for (const Axis& axis : sweep.axes) rows[0].push_back(axis.title);
  rows[0].insert(rows[0].end(), {sweep.criterion.name + ": mean", "least", "most", "to best", "passed"});
  Row extras;
  for (const char* name : {"cost", "power_w"}) {
    if (has_figure(sweep, name)) extras.emplace_back(name);
  }
  rows[0].insert(rows[0].end(), extras.begin(), extras.end());
  const std::vector<Standing> all = ranking(sweep);
  const double best = all[0].mean.value_or(0);
  for (const Standing& standing : all) {
    Row row{std::to_string(rows.size())};
    const Choice& choice = sweep.choices[standing.choice];
    row.insert(row.end(), choice.values.begin(), choice.values.end());
    for (const double value : {standing.mean.value_or(0), standing.least, standing.most})
      row.push_back(standing.mean ? show(value, sweep.criterion.unit) : "-");
    row.push_back(standing.mean && best > 0 ? fmt::format("{:.2f}x", *standing.mean / best) : "-");
    row.push_back(fmt::format("{} of {}", standing.passed, standing.runs));
    for (const std::string& name : extras) row.push_back(figure_or_dash(standing, name));
    rows.push_back(std::move(row));
  }
  return rows;
}

std::string ranking_alignment(const Sweep& sweep) {
  return ">" + std::string(sweep.axes.size(), '<') + ">>>>>>>";
}

std::string describe_outcome(const Sweep& sweep) {
  const std::vector<Standing> all = ranking(sweep);
  std::size_t failed = 0;
  for (const Standing& standing : all) failed += standing.runs - standing.passed;
  std::string text = failed == 0 ? fmt::format("All {} runs pass.", sweep.points.size())
                                 : fmt::format("{} of {} runs do not pass.", failed, sweep.points.size());
  const Standing& best = all[0];
  if (all.size() == 1 || !best.mean || best.passed < best.runs) return text;
  text += fmt::format(" The best choice by {} is \"{}\", with {}.", sweep.criterion.name,
                      sweep.choices[best.choice].label(), show(best.mean, sweep.criterion.unit));
  const Standing& next = all[1];
  if (next.mean && next.passed == next.runs && next.least <= best.most && best.least <= next.most)
    text += fmt::format(" The next, \"{}\", {}.", sweep.choices[next.choice].label(),
                        next.mean == best.mean ? "does as well" : "lies within the spread over seeds");
  return text;
}

}  // namespace verbatim::study
