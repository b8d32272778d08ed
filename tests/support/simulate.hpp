// Runs a scenario inside the test's own process. That works for scenarios with `run_on: model`, whose ranks
// need no process of their own.
#pragma once

#include <string>
#include <vector>

#include "study/run/run.hpp"

namespace verbatim::test {

using study::Metric;

// `scenario` is YAML text, and each setting is an argument of `--set`.
inline study::Result simulate(const std::string& scenario, const std::vector<std::string>& settings = {}) {
  return study::run(study::parse_scenario(scenario, "scenario.yaml", {settings}));
}

// Returns -1 if the run has no such metric.
inline double metric(const study::Result& result, Metric name) { return result.metrics[name].value_or(-1); }

// Returns 0 if the flow did not complete.
inline double time_us(const study::FlowResult& flow) {
  return nanoseconds(flow.completion_time.value_or(Time{})) / 1e3;
}

// Returns the message and the related lines of every finding of the rule.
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
