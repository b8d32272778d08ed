#include "study/sweep/worker.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <thread>

#include "study/input/document/document.hpp"
#include "study/input/text/quantity.hpp"
#include "study/sweep/grid.hpp"

namespace verbatim::study {
namespace {

struct LauncherVariables {
  const char* rank;
  const char* size;
};
// Slurm sets SLURM_PROCID in a batch script too. Only a task that srun has started has SLURM_STEP_NUM_TASKS.
constexpr std::array kLauncherVariables{LauncherVariables{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                        LauncherVariables{"PMI_RANK", "PMI_SIZE"},
                                        LauncherVariables{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}};

}  // namespace

SweepWorker identify_worker() {
  for (const LauncherVariables& names : kLauncherVariables) {
    const char* rank = std::getenv(names.rank);
    const char* size = std::getenv(names.size);
    if (rank == nullptr || size == nullptr) continue;
    try {
      const std::size_t count = parse_integer(size, 1, UINT32_MAX);
      if (count > 1) return {.rank = parse_integer(rank, 0, count - 1), .worker_count = count, .jobs = 1};
    } catch (const ValueError& error) {
      throw InputError(fmt::format("{} and {}", names.rank, names.size), error.what());
    }
  }
  return {.rank = 0, .worker_count = 1, .jobs = std::max(1U, std::thread::hardware_concurrency())};
}

std::uint64_t hash_environment(const SweepWorker& worker) {
  // A stored run is reused only if this hash is unchanged. So it leaves out the variables that differ between
  // login sessions, and those that a launcher sets.
  std::vector<std::string_view> ignored_prefixes{
      "_=", "DBUS_", "OLDPWD=", "PWD=", "SHLVL=", "SSH_", "TMUX", "WINDOWID=", "XDG_SESSION_"};
  if (worker.worker_count > 1)
    ignored_prefixes.insert(ignored_prefixes.end(),
                            {"HFI_", "HYDRA_", "MPI_LOCAL", "OMPI_", "PMI", "PRTE_", "SLURM"});
  std::uint64_t hash = 0;  // a sum, so that the order of the variables does not matter
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    const bool is_ignored = std::ranges::any_of(
        ignored_prefixes, [&](std::string_view prefix) { return variable.starts_with(prefix); });
    // The task id of a job array always counts, because a command may use it as an input.
    if (!is_ignored || variable.starts_with("SLURM_ARRAY_TASK_ID=")) hash += fingerprint(variable);
  }
  return hash;
}

}  // namespace verbatim::study
