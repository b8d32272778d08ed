// This folder emulates the parts of Linux that an RDMA program uses: the uverbs device with the mlx5 driver
// and DEVX, the RDMA connection manager (CM), and sysfs. `Kernel` holds the state that all processes on all
// emulated hosts share. The files that one process has open are in device_files.hpp.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>

#include "emu/kernel/cm/manager.hpp"
#include "emu/kernel/sysfs/sysfs.hpp"
#include "emu/kernel/uverbs/driver.hpp"
#include "emu/machine/cluster.hpp"

namespace verbatim::kernel {

class Kernel {
 public:
  // The sysfs trees are written under `directory`. `is_free_running` refers to a flag that becomes true if
  // the simulated clock stops waiting for the processes. Only cm::Manager reads it.
  Kernel(machine::Cluster& cluster, std::filesystem::path directory, const bool& is_free_running);

  uverbs::Driver& uverbs_driver() { return uverbs_driver_; }
  // These two are created on first use.
  cm::Manager& connection_manager();
  Sysfs& sysfs(std::uint32_t host);

 private:
  machine::Cluster& cluster_;
  std::filesystem::path directory_;
  const bool& is_free_running_;
  uverbs::Driver uverbs_driver_;
  std::optional<cm::Manager> connection_manager_;
  std::map<std::uint32_t, Sysfs> sysfs_by_host_;
};

}  // namespace verbatim::kernel
