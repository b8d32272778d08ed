#include "study/input/scenario/expectation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

// Returns the index of `word` in `choices`. `subject` says what the choices are, for the error message.
std::size_t require_choice(std::string_view word, std::span<const std::string_view> choices,
                           std::string_view subject) {
  const auto match = std::ranges::find(choices, word);
  if (match == choices.end())
    throw ValueError(fmt::format("unknown {} '{}'. {}", subject, word, suggest_choices(word, choices)));
  return static_cast<std::size_t>(match - choices.begin());
}

struct NamedMetric {
  Metric metric;
  bool name_has_unit;  // True for `fct_max_ns`, and false for `fct_max`.
};

NamedMetric parse_metric_name(std::string_view name) {
  std::vector<std::string_view> names;
  bool name_has_unit = false;
  for (const MetricInfo& metric : kMetrics) {
    names.push_back(metric.name);
    if (!metric.unit_suffix.empty() && name == fmt::format("{}{}", metric.name, metric.unit_suffix)) {
      name = metric.name;
      name_has_unit = true;
    }
  }
  return {.metric = static_cast<Metric>(require_choice(name, names, "metric")),
          .name_has_unit = name_has_unit};
}

// Converts the right-hand side to `unit`. A time or a rate other than 0 needs a unit, either in the text or
// in the metric's name.
double parse_bound(std::string_view text, Unit unit, bool name_has_unit) {
  // This limit is arbitrary, but above any count that a run can reach.
  constexpr double kMaxBound = 1e18;
  if (unit == Unit::kBytes) return static_cast<double>(parse_size(text));
  if (unit == Unit::kCount || text == "0" || (name_has_unit && ends_with_digit(text)))
    return parse_number(text, 0, kMaxBound);
  if (unit == Unit::kNanoseconds) return nanoseconds(parse_time(text));
  if (unit == Unit::kGigabytesPerSecond) {
    if (text.ends_with("B/s")) return static_cast<double>(parse_size(text.substr(0, text.rfind('/')))) / 1e9;
    return parse_rate(text).bits_per_second() / 8e9;
  }
  return parse_rate(text).bits_per_second() / 1e9;  // The remaining unit is Gb/s.
}

}  // namespace

bool Expectation::is_met_by(double actual) const {
  if (comparison == "!=") return actual != bound;
  if (actual == bound) return comparison == "==" || comparison == "<=" || comparison == ">=";
  if (actual < bound) return comparison == "<" || comparison == "<=";
  return comparison == ">" || comparison == ">=";
}

Expectation parse_expectation(const std::string& text, std::span<const std::string_view> workload_names,
                              std::span<const std::string_view> rule_names) {
  constexpr std::string_view kOperatorCharacters = "=!<>";
  constexpr std::array<std::string_view, 6> kComparisons{"==", "!=", "<", "<=", ">", ">="};
  const std::size_t operator_start = text.find_first_of(kOperatorCharacters);
  const std::size_t operator_end = text.find_first_not_of(kOperatorCharacters, operator_start);
  if (operator_end == std::string::npos)
    throw ValueError(fmt::format("'{}' is not a comparison. Write one such as `drops == 0`", text));
  const std::string_view left_side = trim(std::string_view(text).substr(0, operator_start));
  const std::string_view right_side = trim(std::string_view(text).substr(operator_end));

  Expectation expectation;
  expectation.text = text;
  expectation.comparison = text.substr(operator_start, operator_end - operator_start);
  require_choice(expectation.comparison, kComparisons, "comparison");

  const std::size_t dot = left_side.find('.');
  const bool has_prefix = dot != std::string_view::npos;
  const std::string_view prefix = has_prefix ? left_side.substr(0, dot) : "";
  const std::string_view name = has_prefix ? left_side.substr(dot + 1) : left_side;
  if (prefix == "findings") {
    require_choice(name, rule_names, "rule");
    expectation.rule = name;
    expectation.bound = parse_bound(right_side, Unit::kCount, /*name_has_unit=*/false);
    return expectation;
  }
  if (has_prefix) expectation.workload = require_choice(prefix, workload_names, "workload");
  const auto [metric, name_has_unit] = parse_metric_name(name);
  if (has_prefix && !metric_info(metric).is_per_workload) {
    throw ValueError(
        fmt::format("{} is counted for the whole run only. Remove '{}.'", metric_info(metric).name, prefix));
  }
  expectation.metric = metric;
  expectation.bound = parse_bound(right_side, expectation.unit(), name_has_unit);
  return expectation;
}

}  // namespace verbatim::study
