// Words the findings for switch queues that flow control has stopped: deadlocks and pause storms.
#pragma once

#include <span>
#include <string>

#include "emu/check/finding.hpp"
#include "emu/fabric/topology/topology.hpp"

namespace verbatim::check {

// Returns text such as "leaf0's queue to spine1 (priority 3) holds 4096 bytes and is paused".
std::string describe(const fabric::Topology& topology, const fabric::Queue& queue);
// Each queue of `cycle` waits for buffer space that the next one occupies.
Finding explain_deadlock(const fabric::Topology& topology, std::span<const fabric::Queue> cycle);
// The PFC watchdog has dropped the packets of `queue`.
Finding explain_watchdog(const fabric::Topology& topology, const fabric::Queue& queue);
// `nic` has stopped receiving. The finding lists those of the `stalled` queues that lead to it.
Finding explain_stuck_receiver(const fabric::Topology& topology, fabric::HostId nic,
                               std::span<const fabric::Queue> stalled);

}  // namespace verbatim::check
