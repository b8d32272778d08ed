// Works out a process's place in the run from its environment variables: Verbatim's own, and those of a
// launcher such as mpirun or srun. The login host is the host that a launcher has started the process on
// through Verbatim's replacement for ssh.
#include "emu/preload/environment.hpp"

#include <pthread.h>
#include <sys/un.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>

#include "emu/preload/journal.hpp"
#include "emu/protocol/protocol.hpp"

namespace verbatim::preload {
namespace {

struct RunSettings {
  std::array<char, sizeof(sockaddr_un::sun_path)> directory{};
  std::uint64_t job = 0;
  ClusterShape shape{};
};

// Returns the value of the first of the variables that is set, or protocol::kUnreadableNumber if that value
// is not a number.
std::optional<std::uint64_t> read_number(std::initializer_list<const char*> variables) {
  for (const char* name : variables) {
    const char* text = std::getenv(name);
    if (text == nullptr) continue;
    char* end = nullptr;
    const std::uint64_t number = std::strtoull(text, &end, 10);
    const bool is_number = end != text && *end == '\0' && *text != '-';
    return is_number ? number : protocol::kUnreadableNumber;
  }
  return std::nullopt;
}

std::uint64_t read_count(const char* variable) {
  return std::max<std::uint64_t>(read_number({variable}).value_or(1), 1);
}

// The settings are read once, at load time or earlier, so that a program that clears its environment still
// finds the simulator.
const RunSettings& run_settings() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  static constinit RunSettings settings;
  pthread_once(&once, [] {
    if (const char* job = std::getenv(protocol::kJobVariable)) settings.job = std::strtoull(job, nullptr, 10);
    const char* directory = std::getenv(protocol::kDirectoryVariable);
    if (directory == nullptr) return;
    std::snprintf(settings.directory.data(), settings.directory.size(), "%s", directory);
    settings.shape = {.hosts = read_count(protocol::kHostCountVariable),
                      .gpus_per_host = read_count(protocol::kGpusPerHostVariable),
                      .nics_per_host = read_count(protocol::kNicsPerHostVariable)};
  });
  return settings;
}

// Every process records its host in the run's journal (emu/protocol/journal.hpp) when it starts. A process
// that falls back to TCP sockets never contacts the simulator, which would otherwise not know that the host
// has a process.
__attribute__((constructor)) void record_host_at_load() {
  run_settings();
  if (is_launcher_daemon()) return;
  if (const std::uint64_t host = declared_host(); host != protocol::kUnknownHost) {
    journal_value(protocol::EntryKind::kDeclaredHost, host);
  } else if (const std::optional<std::uint64_t> rank = launcher_rank()) {
    journal_value(protocol::EntryKind::kDeclaredRank, *rank);
  }
}

}  // namespace

const char* run_directory() {
  const auto& directory = run_settings().directory;
  return directory[0] != '\0' ? directory.data() : nullptr;
}

std::uint64_t job_id() { return run_settings().job; }

const ClusterShape& cluster_shape() { return run_settings().shape; }

std::uint64_t declared_host() {
  // MPICH gives its ranks the environment of mpiexec wherever they run, so for them the login host comes
  // first.
  const bool is_mpich_rank = std::getenv("PMI_RANK") != nullptr;
  const std::optional<std::uint64_t> login_host = read_number({protocol::kLoginHostVariable});
  if (is_mpich_rank && login_host) return *login_host;
  if (const std::optional<std::uint64_t> host = read_number({protocol::kHostVariable})) return *host;
  // If the launcher uses several hosts, a rank that was not started through the replacement for ssh is on the
  // first host.
  const std::optional<std::uint64_t> local_size =
      read_number({"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"});
  const std::optional<std::uint64_t> world_size = read_number({"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"});
  const bool uses_several_hosts = local_size && world_size && *local_size < *world_size;
  return uses_several_hosts ? 0 : protocol::kUnknownHost;
}

std::optional<std::uint64_t> launcher_rank() {
  return read_number({"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"});
}

std::uint64_t local_rank() {
  return read_number({"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "LOCAL_RANK"}).value_or(0);
}

std::optional<std::uint64_t> current_host() {
  std::uint64_t host = declared_host();
  if (host == protocol::kUnknownHost) host = launcher_rank().value_or(0) / cluster_shape().gpus_per_host;
  if (host >= cluster_shape().hosts) return std::nullopt;
  return host;
}

bool is_launcher_daemon() { return std::getenv(protocol::kLoginHostVariable) != nullptr && !launcher_rank(); }

}  // namespace verbatim::preload
