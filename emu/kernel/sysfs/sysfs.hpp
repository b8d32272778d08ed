// Writes the parts of /sys, /dev, /proc and /etc from which programs learn an emulated host's identity and
// find its devices. They are ordinary files in the run's private folder, and the preloaded library redirects
// a process's accesses to them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "emu/kernel/sysfs/pci_tree.hpp"
#include "emu/machine/cluster.hpp"

namespace verbatim::kernel {

class Sysfs {
 public:
  // Writes only the files that gdaki reads, under `root`. Verbatim's own rank program needs no more, which
  // saves about 200 files for each rank.
  Sysfs(std::filesystem::path root, machine::Cluster& cluster, std::uint32_t host);

  // Writes all other files whose contents never change. Later calls do nothing.
  void write_static_details();
  // Brings the port states, the GID tables and the counters up to date.
  void refresh_ports();

 private:
  nic::Nic& nic_at(std::uint32_t nic_index) const;
  std::filesystem::path rdma_device_folder(std::uint32_t nic_index) const;
  void write_host_identity();
  void write_nic_essentials(std::uint32_t nic_index);
  void write_nic_details(std::uint32_t nic_index);
  void refresh_port(std::uint32_t nic_index);
  void refresh_gid_table(const std::filesystem::path& port, const nic::Nic& nic,
                         const std::string& netdev_name);
  void refresh_counters(const std::filesystem::path& port, nic::Nic& nic);
  void write_if_changed(const std::filesystem::path& file, const std::string& line);
  void remove_if_written(const std::filesystem::path& file);

  std::filesystem::path root_;
  machine::Cluster& cluster_;
  std::uint32_t host_;
  PciTree pci_;
  bool has_static_details_ = false;
  std::map<std::string, std::string> written_lines_;  // by path, for the files that can change
};

}  // namespace verbatim::kernel
