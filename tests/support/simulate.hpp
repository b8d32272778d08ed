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

}  // namespace verbatim::test
