// Puts queues that stand still into words.
#pragma once

#include <span>
#include <string>

#include "emu/check/finding.hpp"
#include "emu/fabric/topology/topology.hpp"

namespace verbatim::check {

// As in "leaf0's queue to spine1 (priority 3) holds 4096 bytes".
std::string describe(const fabric::Topology& topology, const fabric::Queue& queue);
Finding explain_deadlock(const fabric::Topology& topology, std::span<const fabric::Queue> cycle);
Finding explain_watchdog(const fabric::Topology& topology, const fabric::Queue& queue);
Finding explain_stuck_receiver(const fabric::Topology& topology, fabric::HostId nic,
                               std::span<const fabric::Queue> stalled);

}  // namespace verbatim::check
