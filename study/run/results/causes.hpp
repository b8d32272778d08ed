#pragma once

#include <string>
#include <vector>

#include "study/result.hpp"
#include "study/run/observers/monitor.hpp"
#include "study/run/observers/survey.hpp"
#include "study/scenario.hpp"

namespace verbatim::study {

// Why the run took as long as it did, in sentences. The result's times count from `origin`.
std::vector<std::string> find_causes(const Scenario& scenario, const Result& result, const Survey& survey,
                                     const Monitor& monitor, Time origin);

}  // namespace verbatim::study
