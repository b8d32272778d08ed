// Decides whether a run is partitioned, and how finely.
#pragma once

#include <string>
#include <vector>

#include "emu/fabric/topology/partitioning.hpp"
#include "study/run/run.hpp"

namespace verbatim::study {

// Notes why threads that were asked for are of no use.
fabric::Partitioning divide(const Scenario& scenario, const RunOptions& options, std::vector<std::string>& notes);

}  // namespace verbatim::study
