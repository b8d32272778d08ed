// What makes a scenario impossible although each of its parts is right. Both throw InputError.
#pragma once

#include "study/scenario.hpp"

namespace verbatim::study {

void check_process_count(const Scenario& scenario);
// Each flow of a built-in workload needs cables that join its ends, and must be able to end within the
// clock's range.
void check_flows(const Scenario& scenario);

}  // namespace verbatim::study
