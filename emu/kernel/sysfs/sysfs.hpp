#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "emu/kernel/sysfs/pci_tree.hpp"
#include "emu/machine/cluster.hpp"
#include "emu/protocol/protocol.hpp"

namespace verbatim::kernel {

// Of the NIC with that index in its host.
protocol::Interface interface_of(machine::Cluster& cluster, std::uint32_t host, std::uint32_t index);

// The parts of /sys, /dev, /proc and /etc by which programs know a host and find its devices, as files under
// `root`.
class Sysfs {
 public:
  // It keeps to what gdaki reads, which spares a run of many ranks some 200 files for each.
  Sysfs(std::filesystem::path root, machine::Cluster& cluster, std::uint32_t host);

  // Adds the rest of what never changes.
  void complete();
  // Rewrites what has changed.
  void refresh_ports();

 private:
  void add_identity();
  void set(const std::filesystem::path& file, const std::string& line);
  void add_nic(std::uint32_t index);
  void add_details(std::uint32_t index);
  void refresh_port(std::uint32_t index);
  void refresh_counters(const std::filesystem::path& port, nic::Nic& nic);

  std::filesystem::path root_;
  machine::Cluster& cluster_;
  std::uint32_t host_;
  PciTree pci_;
  bool complete_ = false;
  std::map<std::string, std::string> contents_;
};

}  // namespace verbatim::kernel
