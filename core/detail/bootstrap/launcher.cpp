#include "core/detail/bootstrap/launcher.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <functional>

#include "core/error.hpp"

namespace gdaki::detail {
namespace {

// The names of one launcher's environment variables.
struct LauncherVariables {
  const char* rank;
  const char* size;
  const char* local_rank;
  const char* local_size;
};

// The first launcher whose rank variable is set is used. Slurm comes last, because torchrun and mpirun often
// run inside a Slurm job.
constexpr std::array<LauncherVariables, 4> kLaunchers{{
    // torchrun, or variables set by hand
    {"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"},
    // Open MPI
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
     "OMPI_COMM_WORLD_LOCAL_SIZE"},
    // MPICH
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
    // srun
    {"SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID", ""},
}};

// Default ports lie below the range from which Linux assigns ephemeral ports.
constexpr std::size_t kFirstDefaultPort = 20000;
constexpr std::size_t kDefaultPortCount = 9000;

std::string env_text(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool is_env_set(const char* name) { return !env_text(name).empty(); }

template <class T = std::uint32_t>
T env_number(const char* name) {
  const std::string digits = env_text(name);
  if (digits.empty()) throw Error(std::string(name) + " is not set");
  T value = 0;
  const auto parsed = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (parsed.ec != std::errc{} || *parsed.ptr != '\0')
    throw Error(std::string(name) + " is '" + digits + "', which is not a number in the allowed range");
  return value;
}

std::string address_of_rank_0(const LauncherVariables& launcher, std::uint32_t size) {
  if (is_env_set("MASTER_ADDR")) return env_text("MASTER_ADDR");
  const bool is_single_host =
      size == 1 || (is_env_set(launcher.local_size) && env_number(launcher.local_size) == size);
  if (is_single_host) return "127.0.0.1";
  // Under mpirun, the Slurm step lists only the hosts of mpirun's daemons, and rank 0 is on the job's first
  // host.
  const bool is_under_mpirun = is_env_set("OMPI_COMM_WORLD_RANK") || is_env_set("MPI_LOCALRANKID");
  const bool is_under_srun = is_env_set("SLURM_STEP_NODELIST") && !is_under_mpirun;
  const std::string node_list = env_text(is_under_srun ? "SLURM_STEP_NODELIST" : "SLURM_JOB_NODELIST");
  if (!node_list.empty()) return first_slurm_host(node_list);
  throw Error(
      "MASTER_ADDR is not set. Set it to the host of rank 0, as in `mpirun -x MASTER_ADDR=$(hostname)`");
}

// Returns a text that is the same on all ranks of a job, and differs between jobs.
std::string job_identifier() {
  if (is_env_set("PMIX_NAMESPACE")) return env_text("PMIX_NAMESPACE");
  // MPI_LOCALRANKID shows that MPICH's mpirun started the ranks. Slurm's step is then that of mpirun's
  // daemons, which need not be the same for all ranks.
  const std::string step = is_env_set("MPI_LOCALRANKID") ? "" : env_text("SLURM_STEP_ID");
  return env_text("SLURM_JOB_ID") + "." + step;
}

std::uint16_t port_of_rank_0() {
  if (is_env_set("GDAKI_PORT")) return env_number<std::uint16_t>("GDAKI_PORT");
  if (is_env_set("MASTER_PORT")) {
    const auto master_port = env_number<std::uint16_t>("MASTER_PORT");
    // torchrun's own store listens on MASTER_PORT, so gdaki takes the next port.
    return is_env_set("TORCHELASTIC_RUN_ID") ? static_cast<std::uint16_t>(master_port + 1) : master_port;
  }
  // The hash makes it unlikely that two jobs on one host choose the same port.
  const std::size_t hash = std::hash<std::string>{}(job_identifier());
  return static_cast<std::uint16_t>(kFirstDefaultPort + hash % kDefaultPortCount);
}

}  // namespace

LaunchInfo read_launch_info() {
  const auto* const launcher = std::ranges::find_if(kLaunchers, is_env_set, &LauncherVariables::rank);
  if (launcher == kLaunchers.end()) {
    throw Error(
        "RANK is not set. Start the program with torchrun, mpirun or srun, or set RANK, WORLD_SIZE, "
        "MASTER_ADDR and MASTER_PORT");
  }
  const std::uint32_t size = env_number(launcher->size);
  // `srun --mpi=pmi2` sets PMI_RANK, but gives the local rank only in Slurm's own variable.
  const char* local_rank_variable = is_env_set(launcher->local_rank) ? launcher->local_rank : "SLURM_LOCALID";
  return {.rank = env_number(launcher->rank),
          .size = size,
          .local_rank = is_env_set(local_rank_variable) ? env_number(local_rank_variable) : 0,
          .address = address_of_rank_0(*launcher, size),
          .port = port_of_rank_0()};
}

std::string first_slurm_host(const std::string& node_list) {
  std::string host;
  for (std::size_t index = 0; index < node_list.size() && node_list[index] != ','; ++index) {
    if (node_list[index] != '[') {
      host += node_list[index];
      continue;
    }
    // Take the first number inside the brackets, and skip the others.
    const std::size_t number_start = index + 1;
    host += node_list.substr(number_start, node_list.find_first_of(",-]", index) - number_start);
    index = std::min(node_list.find(']', index), node_list.size());
  }
  return host;
}

}  // namespace gdaki::detail
