// An expectation is one line under a scenario's `expect` key, such as `drops == 0`. It is checked after the
// run, and the run fails if it does not hold.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "study/metrics.hpp"

namespace verbatim::study {

// The text has the form `METRIC OP VALUE`, `WORKLOAD.METRIC OP VALUE` or `findings.RULE OP COUNT`.
struct Expectation {
  std::string text;
  // If this is not empty, the expectation counts the findings of this rule, and `metric` is unused.
  std::string rule;
  Metric metric = Metric::kDrops;
  std::optional<std::size_t> workload;  // An index into the scenario's workloads, or empty for the whole run.
  std::string comparison;               // One of == != < <= > >=.
  double bound = 0;                     // The right-hand side, in unit().

  Unit unit() const { return rule.empty() ? metric_info(metric).unit : Unit::kCount; }
  bool is_met_by(double actual) const;
};

// Throws ValueError.
Expectation parse_expectation(const std::string& text, std::span<const std::string_view> workload_names,
                              std::span<const std::string_view> rule_names);

}  // namespace verbatim::study
