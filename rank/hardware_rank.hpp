#pragma once

#include "rank/counters.hpp"

namespace verbatim::rank {

// A rank's whole life when no simulator watches it: see workloads/order.hpp.
void follow_order();

}  // namespace verbatim::rank
