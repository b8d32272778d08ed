// Turns the reports of the ranks of a run on hardware into a Result.
#pragma once

#include <vector>

#include "study/run/setup/rank_assignment.hpp"
#include "workloads/job.hpp"

namespace verbatim::study {

// Fills in the result's flows, metrics and findings. Metrics that no rank can observe, such as drops in a
// switch, stay unmeasured.
void measure_hardware(Result& result, const Scenario& scenario, const FlowGroup& group,
                      const workloads::Job& job, const std::vector<workloads::Slot>& slots,
                      const std::vector<workloads::RankReport>& reports);

}  // namespace verbatim::study
