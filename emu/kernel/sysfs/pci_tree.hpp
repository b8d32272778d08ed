// A host's PCI devices as sysfs shows them. As in a DGX, each PCIe switch hangs on a root port of its own,
// and each GPU and NIC on a downstream port of its switch.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "emu/machine/host.hpp"
#include "emu/nic/nic.hpp"

namespace verbatim::kernel {

class PciTree {
 public:
  // Writes only what finding a device and its neighbours takes. All NICs of a host are like `nic`.
  PciTree(std::filesystem::path root, const machine::HostSpec& host, const nic::Nic& nic);

  const std::filesystem::path& folder_of_nic(std::uint32_t index) const {
    return functions_[nics_[index]].folder;
  }
  void add_details() const;

 private:
  // The values are those of the PCI Express capability.
  enum class PortType : std::uint8_t { kEndpoint = 0, kRoot = 4, kUpstream = 5, kDownstream = 6 };
  struct Part {
    std::uint16_t vendor;
    std::uint16_t device;
    std::uint32_t class_code;
    const char* driver;
    PortType type;
    unsigned gigatransfers = 32;
    std::uint16_t subsystem = 1;
  };
  struct Function {
    std::filesystem::path folder;
    Part part;
    std::uint32_t bus;
    std::uint32_t first_bus_behind = 0;  // of a bridge
    std::uint32_t last_bus_behind = 0;
  };

  // Returns its folder.
  std::filesystem::path add(const std::filesystem::path& parent, std::uint32_t slot, Function function);
  static std::string configuration_space(const Function& function);

  std::filesystem::path root_;
  std::vector<Function> functions_;
  std::vector<std::size_t> nics_;
};

}  // namespace verbatim::kernel
