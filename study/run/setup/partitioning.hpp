// Decides whether a run is split into partitions, and into how many. A partition is a set of hosts and
// switches with an event queue of its own. Partitions let threads work in parallel, and they also speed up a
// large run on one thread, because the state of one partition fits in the cache.
#pragma once

#include <string>
#include <vector>

#include "emu/fabric/topology/partitioning.hpp"
#include "study/run/run.hpp"

namespace verbatim::study {

// The result's count is 0 if the run is not partitioned. If threads were requested but cannot be used, this
// appends the reason to `notes`.
fabric::Partitioning choose_partitioning(const Scenario& scenario, const RunOptions& options,
                                     std::vector<std::string>& notes);

}  // namespace verbatim::study
