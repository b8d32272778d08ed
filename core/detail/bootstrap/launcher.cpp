#include "core/detail/bootstrap/launcher.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <functional>

#include "core/error.hpp"

namespace gdaki::detail {
namespace {

struct Launcher {
  const char* rank;
  const char* size;
  const char* local_rank;
  const char* local_size;
};

// The innermost first: torchrun and mpirun often run inside a Slurm job.
constexpr std::array<Launcher, 4> kLaunchers{{
    {"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
     "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
    {"SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID", ""},
}};

std::string text(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool is_set(const char* name) { return !text(name).empty(); }

template <class T = std::uint32_t>
T number(const char* name) {
  const std::string digits = text(name);
  if (digits.empty()) throw Error(std::string(name) + " is not set");
  T value = 0;
  const auto parsed = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (parsed.ec != std::errc{} || *parsed.ptr != '\0')
    throw Error(std::string(name) + " is '" + digits + "', not a number in range");
  return value;
}

std::string address_of_rank_0(const Launcher& launcher, std::uint32_t size) {
  if (is_set("MASTER_ADDR")) return text("MASTER_ADDR");
  if (size == 1 || (is_set(launcher.local_size) && number(launcher.local_size) == size)) return "127.0.0.1";
  // Under mpirun a step holds only its daemons, and rank 0 is on the job's first host.
  const bool by_srun =
      is_set("SLURM_STEP_NODELIST") && !is_set("OMPI_COMM_WORLD_RANK") && !is_set("MPI_LOCALRANKID");
  const std::string hosts = text(by_srun ? "SLURM_STEP_NODELIST" : "SLURM_JOB_NODELIST");
  if (!hosts.empty()) return first_host(hosts);
  throw Error(
      "MASTER_ADDR is not set. Set it to the host of rank 0, as in `mpirun -x MASTER_ADDR=$(hostname)`");
}

std::uint16_t port_of_rank_0() {
  if (is_set("GDAKI_PORT")) return number<std::uint16_t>("GDAKI_PORT");
  // torchrun's own store listens on MASTER_PORT.
  if (is_set("MASTER_PORT"))
    return static_cast<std::uint16_t>(number<std::uint16_t>("MASTER_PORT") +
                                      (is_set("TORCHELASTIC_RUN_ID") ? 1 : 0));
  // By the job's name, so that two jobs on one host seldom meet; below the ports that Linux hands out itself.
  const std::string job =
      is_set("PMIX_NAMESPACE")
          ? text("PMIX_NAMESPACE")
          : text("SLURM_JOB_ID") + "." + (is_set("MPI_LOCALRANKID") ? "" : text("SLURM_STEP_ID"));
  return static_cast<std::uint16_t>(20000 + std::hash<std::string>{}(job) % 9000);
}

}  // namespace

Launch read_launch() {
  const auto* const launcher = std::ranges::find_if(kLaunchers, is_set, &Launcher::rank);
  if (launcher == kLaunchers.end()) {
    throw Error(
        "RANK is not set. Start the program with torchrun, mpirun or srun, or set RANK, WORLD_SIZE, "
        "MASTER_ADDR and MASTER_PORT");
  }
  const std::uint32_t size = number(launcher->size);
  // `srun --mpi=pmi2` sets PMI_RANK, but only its own local rank.
  const char* local_rank = is_set(launcher->local_rank) ? launcher->local_rank : "SLURM_LOCALID";
  return {number(launcher->rank), size, is_set(local_rank) ? number(local_rank) : 0,
          address_of_rank_0(*launcher, size), port_of_rank_0()};
}

std::string first_host(const std::string& list) {
  std::string host;
  for (std::size_t at = 0; at < list.size() && list[at] != ','; ++at) {
    if (list[at] != '[') {
      host += list[at];
      continue;
    }
    host += list.substr(at + 1, list.find_first_of(",-]", at) - at - 1);
    at = std::min(list.find(']', at), list.size());
  }
  return host;
}

}  // namespace gdaki::detail
