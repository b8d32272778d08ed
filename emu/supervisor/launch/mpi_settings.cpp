#include "emu/supervisor/launch/mpi_settings.hpp"

#include <fmt/core.h>

#include "emu/kernel/sysfs/file_writing.hpp"

namespace verbatim::supervisor {
namespace {

// Each line has a host's name, then `separator`, and then the host's number of slots.
void write_host_file(const machine::Cluster& cluster, const std::filesystem::path& file,
                     const char* separator) {
  std::string text;
  for (std::uint32_t host = 0; host < cluster.hosts(); ++host)
    text += fmt::format("host{}{}{}\n", host, separator, cluster.host().gpus);
  kernel::write_file(file, text);
}

}  // namespace

std::map<std::string, std::string> prepare_mpi_settings(const machine::Cluster& cluster,
                                                        const std::filesystem::path& folder,
                                                        const std::filesystem::path& remote_shell) {
  const std::filesystem::path open_mpi_hosts = folder / "open-mpi-hosts";
  const std::filesystem::path mpich_hosts = folder / "mpich-hosts";
  write_host_file(cluster, open_mpi_hosts, " slots=");
  write_host_file(cluster, mpich_hosts, ":");
  return {
      // Open MPI 4. All hosts share this machine's cores, so ranks are unbound and yield when idle.
      {"OMPI_MCA_orte_default_hostfile", open_mpi_hosts},
      {"OMPI_MCA_plm_rsh_agent", remote_shell},
      {"OMPI_MCA_hwloc_base_binding_policy", "none"},
      {"OMPI_MCA_mpi_yield_when_idle", "1"},
      // Open MPI 5.
      {"PRTE_MCA_prte_default_hostfile", open_mpi_hosts},
      {"PRTE_MCA_plm_ssh_agent", remote_shell},
      {"PRTE_MCA_hwloc_default_binding_policy", "none"},
      // MPICH.
      {"HYDRA_HOST_FILE", mpich_hosts},
      {"HYDRA_LAUNCHER", "ssh"},
      {"HYDRA_LAUNCHER_EXEC", remote_shell},
      // gdaki's ranks meet at this address when they are on several hosts.
      {"MASTER_ADDR", "127.0.0.1"},
  };
}

}  // namespace verbatim::supervisor
