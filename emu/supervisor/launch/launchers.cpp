#include "emu/supervisor/launch/launchers.hpp"

#include <fmt/core.h>

#include "emu/kernel/sysfs/sysfs_files.hpp"

namespace verbatim::supervisor {

std::map<std::string, std::string> launcher_settings(const machine::Cluster& cluster,
                                                     const std::filesystem::path& folder,
                                                     const std::filesystem::path& remote_shell) {
  const auto list = [&](const char* name, const char* separator) {
    std::string text;
    for (std::uint32_t host = 0; host < cluster.hosts(); ++host)
      text += fmt::format("host{}{}{}\n", host, separator, cluster.host().gpus);
    kernel::write_file(folder / name, text);
    return (folder / name).string();
  };
  const std::string open_mpi_hosts = list("open-mpi-hosts", " slots=");
  return {
      // Open MPI 4, and then 5. All hosts share this machine's cores, so ranks are not bound, and yield when
      // idle.
      {"OMPI_MCA_orte_default_hostfile", open_mpi_hosts},
      {"OMPI_MCA_plm_rsh_agent", remote_shell},
      {"OMPI_MCA_hwloc_base_binding_policy", "none"},
      {"OMPI_MCA_mpi_yield_when_idle", "1"},
      {"PRTE_MCA_prte_default_hostfile", open_mpi_hosts},
      {"PRTE_MCA_plm_ssh_agent", remote_shell},
      {"PRTE_MCA_hwloc_default_binding_policy", "none"},
      {"HYDRA_HOST_FILE", list("mpich-hosts", ":")},
      {"HYDRA_LAUNCHER", "ssh"},
      {"HYDRA_LAUNCHER_EXEC", remote_shell},
      // Where gdaki's ranks meet when they are on several hosts.
      {"MASTER_ADDR", "127.0.0.1"},
  };
}

}  // namespace verbatim::supervisor
