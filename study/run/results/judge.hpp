// Decides whether a run passes, from its findings, its flows and the scenario's expectations. Runs in the
// simulator and on hardware both end here.
#pragma once

#include "study/result.hpp"
#include "study/scenario.hpp"

namespace verbatim::study {

// Applies the scenario's rule severities to the findings, evaluates its expectations, and sets the result's
// status and its reasons for failing.
void judge(Result& result, const Scenario& scenario);

}  // namespace verbatim::study
