// Checks for a scenario that cannot run although each of its sections is valid. They are made after the whole
// scenario has been read, and throw InputError.
#pragma once

#include "study/scenario.hpp"

namespace verbatim::study {

// Checks that the workloads need at most kMaxProcesses processes in all.
void check_process_count(const Scenario& scenario);

// Checks that cables connect the two ends of each flow of the built-in workloads, and that no flow is too
// large to end within the range of the simulated clock.
void check_flows_can_complete(const Scenario& scenario);

}  // namespace verbatim::study
