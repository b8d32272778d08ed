// What a process's environment variables say about the run and about the process's place in it. The hooks of
// libverbatim-preload.so use this; nothing here contacts the simulator.
#pragma once

#include <cstdint>
#include <optional>

namespace verbatim::preload {

// The run's private folder, or null if the process does not run under the simulator.
const char* run_directory();
inline bool is_under_simulator() { return run_directory() != nullptr; }

// The number of the job, which is one command that the simulator has started, with all its descendants.
std::uint64_t job_id();

struct ClusterShape {
  std::uint64_t hosts = 0;  // 0 outside the simulator.
  std::uint64_t gpus_per_host = 1;
  std::uint64_t nics_per_host = 1;
};
const ClusterShape& cluster_shape();

// The host that the environment names. It is protocol::kUnknownHost if the host must be derived from the
// launcher's rank, as when the launcher takes the whole cluster for one machine.
std::uint64_t declared_host();
// The process's rank in the whole cluster, if a launcher such as mpirun or srun has given it one.
std::optional<std::uint64_t> launcher_rank();
// The process's rank among those of its host, or 0 if it has none.
std::uint64_t local_rank();
// The host on which the process runs, or nothing if the environment names a host that does not exist.
std::optional<std::uint64_t> current_host();

// Whether the process is a launcher's helper on some host, and no rank. Open MPI starts a daemon on every
// host, even where no rank will run. The daemon lists the RDMA devices, which must not count as using them.
bool is_launcher_daemon();

}  // namespace verbatim::preload
