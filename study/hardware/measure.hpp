#pragma once

#include <vector>

#include "study/run/setup/rank_assignment.hpp"
#include "workloads/job.hpp"

namespace verbatim::study {

// Fills in the flows, metrics and findings from the ranks' reports. What they cannot know stays unmeasured.
void measure_hardware(Result& result, const Scenario& scenario, const FlowGroup& group,
                      const workloads::Job& job, const std::vector<workloads::Slot>& slots,
                      const std::vector<workloads::RankReport>& reports);

}  // namespace verbatim::study
