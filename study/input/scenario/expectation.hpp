#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "study/metrics.hpp"

namespace verbatim::study {

// `[workload.]metric OP value`, or `findings.rule OP count`.
struct Expectation {
  std::string text;
  std::string rule;  // if it counts findings
  Metric metric = Metric::kDrops;
  std::optional<std::size_t> workload;
  std::string comparison;
  double bound = 0;  // in the metric's unit

  Unit unit() const { return rule.empty() ? info(metric).unit : Unit::kCount; }
  bool holds(double actual) const;
};

// Throws ValueError.
Expectation parse_expectation(const std::string& text, std::span<const std::string_view> workloads,
                              std::span<const std::string_view> rules);

}  // namespace verbatim::study
