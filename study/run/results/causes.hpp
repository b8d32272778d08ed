// Explains in sentences why a run took as long as it did: what limited its slowest flow, and where
// back-pressure came from. The summary, the result file and the HTML report show these sentences as the run's
// causes.
#pragma once

#include <string>
#include <vector>

#include "study/result.hpp"
#include "study/run/observers/link_monitor.hpp"
#include "study/run/observers/run_monitor.hpp"
#include "study/scenario.hpp"

namespace verbatim::study {

// `origin` is the simulated time that the result treats as time 0.
std::vector<std::string> find_causes(const Scenario& scenario, const Result& result, const LinkMonitor& links,
                                     const RunMonitor& monitor, Time origin);

}  // namespace verbatim::study
