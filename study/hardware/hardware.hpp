// Runs a scenario's workloads on real NICs and GPUs.
#pragma once

#include <string>
#include <vector>

#include "study/run/run.hpp"

namespace verbatim::study {

// With neither, all ranks run on this machine.
struct Site {
  std::vector<std::string> hosts;
  std::vector<std::string> launcher;  // mpirun or srun, and its options
};

Result run_on_hardware(const Scenario& scenario, const Site& site, const RunOptions& options);

}  // namespace verbatim::study
