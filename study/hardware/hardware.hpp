// `verbatim run --on hardware`: runs a scenario's workloads on real NICs and GPUs instead of emulated ones.
#pragma once

#include <string>
#include <vector>

#include "study/run/run.hpp"

namespace verbatim::study {

// Where the ranks run and what starts them. If both lists are empty, all ranks run on this machine.
struct LaunchOptions {
  std::vector<std::string> hosts;
  std::vector<std::string> launcher;  // mpirun or srun, followed by its options
};

Result run_on_hardware(const Scenario& scenario, const LaunchOptions& launch, const RunOptions& options);

}  // namespace verbatim::study
