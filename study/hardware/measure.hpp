// Turns the reports of the ranks of a run on hardware into a Result.
#pragma once

#include <vector>

#include "study/run/setup/rank_assignment.hpp"
#include "workloads/job_file.hpp"

namespace verbatim::study {

// Fills in the result's flows, metrics and findings. `slots` describes the rank processes, and `reports` has
// one report for each, or none if the run was stopped before they reported. Metrics that no rank can observe,
// such as drops in a switch, stay unmeasured.
void measure_hardware(Result& result, const Scenario& scenario, const FlowGroup& group,
                      const workloads::JobFile& job, const std::vector<workloads::Slot>& slots,
                      const std::vector<workloads::RankReport>& reports);

}  // namespace verbatim::study
