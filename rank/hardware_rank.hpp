// The rank program's mode for `verbatim run --on hardware`, where no simulator watches the ranks.
#pragma once

namespace verbatim::rank {

// Receives a RunRequest, runs this rank's part of it, and sends a RankReport. See
// workloads/rank_protocol.hpp.
void run_hardware_rank();

}  // namespace verbatim::rank
