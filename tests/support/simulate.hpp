// Runs `model` scenarios inside the test's own process.
#pragma once

#include <string>
#include <vector>

#include "study/run/run.hpp"

namespace verbatim::test {

using study::Metric;

inline study::Result simulate(const std::string& scenario, const std::vector<std::string>& settings = {}) {
  return study::run(study::parse_scenario(scenario, "scenario.yaml", {settings}));
}

inline double metric(const study::Result& result, Metric name) { return result.metrics[name].value_or(-1); }

inline double time_us(const study::FlowResult& flow) {
  return nanoseconds(flow.completion_time.value_or(Time{})) / 1e3;
}

// The message and the related lines of each finding of a rule.
inline std::string findings(const study::Result& result, std::string_view rule) {
  std::string text;
  for (const check::Finding& finding : result.findings) {
    if (finding.rule.name != rule) continue;
    text += finding.message + "\n";
    for (const std::string& line : finding.related) text += line + "\n";
  }
  return text;
}

}  // namespace verbatim::test
