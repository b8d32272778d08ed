#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "emu/machine/cluster.hpp"
#include "emu/protocol/protocol.hpp"

namespace verbatim::process {

// Of the NIC with that index in its host.
protocol::Interface interface_of(machine::Cluster& cluster, std::uint32_t host, std::uint32_t index);

// The parts of /sys and /dev by which programs find a host's NICs, and its PCI tree, as files under `root`.
class Sysfs {
 public:
  Sysfs(std::filesystem::path root, machine::Cluster& cluster, std::uint32_t host);

  // Rewrites what has changed. Without `detail` it keeps to what gdaki reads, which spares a run of many
  // ranks some 100 files for each.
  void refresh(bool detail);

 private:
  void set(const std::filesystem::path& file, const std::string& line);
  std::filesystem::path pci_folder(std::uint32_t nic) const;
  void add_nic(std::uint32_t index);
  void add_details(std::uint32_t index);
  void refresh_port(std::uint32_t index);
  void refresh_counters(const std::filesystem::path& port, nic::Nic& nic);

  std::filesystem::path root_;
  machine::Cluster& cluster_;
  std::uint32_t host_;
  bool detailed_ = false;
  std::map<std::string, std::string> contents_;
};

}  // namespace verbatim::process
