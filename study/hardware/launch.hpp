#pragma once

#include <vector>

#include "emu/supervisor/limits.hpp"
#include "study/hardware/hardware.hpp"
#include "workloads/order.hpp"

namespace verbatim::study {

// Starts a process for each slot, and waits for their reports. A signal or the timeout asks for them early;
// there are none if they then fail to come. `hosts` has each slot's host, counted among those in use.
std::vector<workloads::RankReport> launch(const workloads::Order& order,
                                          const std::vector<std::uint32_t>& hosts, const Site& site,
                                          supervisor::Limits& limits);

}  // namespace verbatim::study
