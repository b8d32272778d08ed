// A sweep can be spread over several machines by starting it with mpirun or srun. Each process that the
// launcher starts is a worker. Without a launcher, there is a single worker. Worker 0 writes the reports.
#pragma once

#include <cstddef>
#include <cstdint>

namespace verbatim::study {

struct SweepWorker {
  std::size_t rank = 0;  // the launcher's number for this process, not a rank of the scenario
  std::size_t worker_count = 1;
  unsigned jobs = 1;  // how many runs this worker starts at a time
};

// Identifies this process from the variables of Open MPI, of MPICH and its derivatives, or of srun.
SweepWorker identify_worker();
// A hash of the environment. It leaves out the variables that differ between login sessions and, if there are
// several workers, those that differ between launches.
std::uint64_t hash_environment(const SweepWorker& worker);

}  // namespace verbatim::study
