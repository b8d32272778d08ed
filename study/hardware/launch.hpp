// Starts the rank processes of a run on hardware, directly or through mpirun or srun, and collects their
// reports.
#pragma once

#include <vector>

#include "emu/supervisor/run_limits.hpp"
#include "study/hardware/hardware.hpp"
#include "workloads/rank_protocol.hpp"

namespace verbatim::study {

// Starts a process for each slot of the request, and returns a report for each. A slot is a rank of the
// scenario that has work. `host_numbers` gives each slot's host, counting only the hosts in use.
//
// After a signal or a timeout, the ranks are asked to report at once. The result is empty if they do not.
std::vector<workloads::RankReport> run_hardware_ranks(const workloads::RunRequest& request,
                                                      const std::vector<std::uint32_t>& host_numbers,
                                                      const LaunchOptions& launch,
                                                      supervisor::RunLimits& limits);

}  // namespace verbatim::study
