#include "study/input/scenario/expectation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <vector>

#include "study/input/document/document.hpp"
#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

constexpr std::array<std::string_view, 6> kComparisons{"==", "!=", "<", "<=", ">", ">="};

std::size_t index_in(std::span<const std::string_view> choices, std::string_view word,
                     std::string_view what) {
  const auto found = std::ranges::find(choices, word);
  if (found == choices.end())
    throw ValueError(fmt::format("unknown {} '{}'. {}", what, word, suggest(word, choices)));
  return static_cast<std::size_t>(found - choices.begin());
}

// A bare number needs a name that says its unit, unless it is 0.
double parse_bound(std::string_view text, Unit unit, bool unit_in_name) {
  const bool bare = !text.empty() && std::isdigit(static_cast<unsigned char>(text.back())) != 0;
  if (unit == Unit::kBytes) return static_cast<double>(parse_size(text));
  if (unit == Unit::kCount || text == "0" || (bare && unit_in_name)) return parse_number(text, 0, 1e18);
  if (unit == Unit::kGigabytesPerSecond) {
    return text.ends_with("B/s") ? static_cast<double>(parse_size(text.substr(0, text.size() - 2))) / 1e9
                                 : parse_rate(text).bits_per_second() / 8e9;
  }
  return unit == Unit::kNanoseconds ? nanoseconds(parse_time(text))
                                    : parse_rate(text).bits_per_second() / 1e9;
}

}  // namespace

bool Expectation::holds(double actual) const {
  if (comparison == "!=") return actual != bound;
  if (actual == bound) return comparison.ends_with('=');
  return comparison.starts_with(actual < bound ? '<' : '>');
}

Expectation parse_expectation(const std::string& text, std::span<const std::string_view> workloads,
                              std::span<const std::string_view> rules) {
  const std::size_t first = text.find_first_of("=!<>");
  const std::size_t last = text.find_first_not_of("=!<>", first);
  if (last == std::string::npos)
    throw ValueError(fmt::format("'{}' is not a comparison. Write one such as `drops == 0`", text));
  Expectation result;
  result.text = text;
  result.comparison = kComparisons.at(index_in(kComparisons, text.substr(first, last - first), "comparison"));

  std::string_view name = trim(std::string_view(text).substr(0, first));
  const std::size_t dot = name.find('.');
  const std::string_view prefix = name.substr(0, dot == std::string_view::npos ? 0 : dot);
  name.remove_prefix(dot + 1);
  bool unit_in_name = false;
  if (prefix == "findings") {
    result.rule = rules[index_in(rules, name, "rule")];
  } else {
    if (dot != std::string_view::npos) result.workload = index_in(workloads, prefix, "workload");
    std::vector<std::string_view> names;
    for (const MetricInfo& metric : kMetrics) {
      names.push_back(metric.name);
      if (metric.suffix.empty() || name != fmt::format("{}{}", metric.name, metric.suffix)) continue;
      name = metric.name;
      unit_in_name = true;
    }
    result.metric = static_cast<Metric>(index_in(names, name, "metric"));
    if (result.workload && !info(result.metric).per_workload) {
      throw ValueError(fmt::format("{} is counted for the whole run only. Remove '{}.'", name, prefix));
    }
  }
  result.bound = parse_bound(trim(std::string_view(text).substr(last)), result.unit(), unit_in_name);
  return result;
}

}  // namespace verbatim::study
