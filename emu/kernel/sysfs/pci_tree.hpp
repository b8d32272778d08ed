// Writes a host's PCI devices into its sysfs tree, where libraries look to find which NIC is near which GPU.
// As in a DGX, each PCIe switch is attached to its own root port, and each GPU and NIC is attached to a
// downstream port of its switch.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "emu/machine/host.hpp"
#include "emu/nic/nic.hpp"

namespace verbatim::kernel {

// The values are those of the Device/Port Type field in the PCI Express capability.
enum class PciePortType : std::uint8_t { kEndpoint = 0, kRoot = 4, kUpstream = 5, kDownstream = 6 };

// What a model of PCI device reports about itself.
struct PciDeviceModel {
  std::uint16_t vendor_id;
  std::uint16_t device_id;
  std::uint32_t class_code;
  const char* driver;
  PciePortType port_type;
  unsigned gigatransfers_per_second = 32;
  std::uint16_t subsystem_id = 1;
};

// One PCI function: an endpoint, or a bridge that leads to a range of buses.
struct PciFunction {
  PciDeviceModel model;
  std::uint32_t bus;
  std::uint32_t slot = 0;
  std::uint32_t secondary_bus = 0;    // the first bus behind a bridge
  std::uint32_t subordinate_bus = 0;  // the last bus behind a bridge
  std::filesystem::path folder{};

  bool is_endpoint() const { return model.port_type == PciePortType::kEndpoint; }
};

class PciTree {
 public:
  // Writes only the files that are needed to find a device and its neighbours. All NICs of a host are of the
  // same model as `nic`.
  PciTree(std::filesystem::path root, const machine::HostSpec& host, const nic::Nic& nic);

  const std::filesystem::path& nic_folder(std::uint32_t nic_index) const { return nic_folders_[nic_index]; }
  // Writes the remaining files, which tools such as lspci and hwloc read.
  void write_details() const;

 private:
  // Both return the folder of the new function.
  std::filesystem::path add_function(const std::filesystem::path& parent, PciFunction function);
  std::filesystem::path add_endpoint(const std::filesystem::path& upstream_port, std::uint32_t internal_bus,
                                     const PciDeviceModel& model, std::uint32_t bus);

  std::filesystem::path root_;
  std::vector<PciFunction> functions_;
  std::vector<std::filesystem::path> nic_folders_;
};

}  // namespace verbatim::kernel
