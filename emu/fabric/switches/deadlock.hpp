// Finds switch queues that wait for each other: a PFC deadlock, or a credit loop.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "emu/fabric/switches/switch.hpp"

namespace verbatim::fabric {

// The queues that a pause or a lack of credits blocks, and that have not moved for at least `threshold`.
std::vector<Queue> find_stalled_queues(std::span<const std::unique_ptr<Switch>> switches, Time threshold);
// The cycles among those queues that nothing can break.
std::vector<std::vector<Queue>> find_deadlocks(std::span<const std::unique_ptr<Switch>> switches,
                                               Time threshold);

}  // namespace verbatim::fabric
