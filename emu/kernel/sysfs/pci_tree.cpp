#include "emu/kernel/sysfs/pci_tree.hpp"

#include <fmt/core.h>
#include <linux/pci_regs.h>
#include <unistd.h>

#include <bit>
#include <cstring>

#include "emu/kernel/device_info.hpp"
#include "emu/kernel/sysfs/file_writing.hpp"

namespace verbatim::kernel {
namespace {

namespace fs = std::filesystem;

constexpr std::uint32_t kRootBus = 0x80;
constexpr unsigned kLinkLanes = 16;

constexpr std::uint32_t kClassBridge = 0x060400;
constexpr std::uint32_t kClass3dController = 0x030200;
constexpr std::uint32_t kClassEthernet = 0x020000;
constexpr std::uint32_t kClassInfiniBand = 0x020700;

// The IDs are those in a DGX H100: a Sapphire Rapids root port, an H100 SXM5, and a ConnectX-7's switch.
constexpr PciDeviceModel kRootPortModel{.vendor_id = 0x8086,
                                        .device_id = 0x352a,
                                        .class_code = kClassBridge,
                                        .driver = "pcieport",
                                        .port_type = PciePortType::kRoot};
constexpr PciDeviceModel kGpuModel{.vendor_id = 0x10de,
                                   .device_id = 0x2330,
                                   .class_code = kClass3dController,
                                   .driver = "nvidia",
                                   .port_type = PciePortType::kEndpoint,
                                   .subsystem_id = 0x16c1};

PciDeviceModel switch_port_model(PciePortType port_type) {
  return {.vendor_id = kMellanoxPciVendor,
          .device_id = 0x1979,
          .class_code = kClassBridge,
          .driver = "pcieport",
          .port_type = port_type};
}

PciDeviceModel nic_model(const nic::Nic& nic) {
  return {.vendor_id = kMellanoxPciVendor,
          .device_id = nic.spec().profile.pci_device,
          .class_code = nic.is_infiniband() ? kClassInfiniBand : kClassEthernet,
          .driver = "mlx5_core",
          .port_type = PciePortType::kEndpoint,
          .gigatransfers_per_second = nic.spec().profile.pcie_gigatransfers};
}

fs::path root_complex_folder(const fs::path& root) {
  return root / fmt::format("sys/devices/pci0000:{:02x}", kRootBus);
}

// Lists every CPU of the real machine as local to a device. The mask is written in groups of 32 bits.
void write_local_cpus(const fs::path& mask_file, const fs::path& list_file) {
  const unsigned last_cpu = static_cast<unsigned>(sysconf(_SC_NPROCESSORS_CONF)) - 1;
  const unsigned cpus_in_top_group = last_cpu % 32 + 1;
  std::string mask = fmt::format("{:x}", (std::uint64_t{1} << cpus_in_top_group) - 1);
  for (unsigned group = 0; group < last_cpu / 32; ++group) mask += ",ffffffff";
  write_line(mask_file, mask);
  write_line(list_file, fmt::format("0-{}", last_cpu));
}

void write_bus(const fs::path& root, const fs::path& bridge, std::uint32_t number) {
  const fs::path bus = bridge / "pci_bus" / fmt::format("0000:{:02x}", number);
  write_local_cpus(bus / "cpuaffinity", bus / "cpulistaffinity");
  link_folder(bus / "device", bridge);
  link_folder(bus / "subsystem", root / "sys/class/pci_bus");
  link_folder(root / "sys/class/pci_bus" / bus.filename(), bus);
}

// Returns the string that identifies a device's model in sysfs. libibverbs chooses a device's provider by it.
std::string modalias(const PciDeviceModel& model) {
  const std::uint32_t base_class = model.class_code >> 16;
  const std::uint32_t subclass = (model.class_code >> 8) & 0xff;
  return fmt::format("pci:v{0:08X}d{1:08X}sv{0:08X}sd{2:08X}bc{3:02X}sc{4:02X}i00", model.vendor_id,
                     model.device_id, model.subsystem_id, base_class, subclass);
}

// Returns the standard header, followed by a PCI Express capability with the port's type and its link.
std::string configuration_space(const PciFunction& function) {
  constexpr std::size_t kConfigurationBytes = 256;
  constexpr std::size_t kCapabilityOffset = 0x40;
  constexpr unsigned kCapabilityVersion = 2;
  const PciDeviceModel& model = function.model;
  std::string space(kConfigurationBytes, '\0');
  const auto write = [&](std::size_t offset, std::size_t bytes, std::uint32_t value) {
    std::memcpy(&space[offset], &value, bytes);  // Both PCI and this machine are little-endian.
  };

  write(PCI_VENDOR_ID, 2, model.vendor_id);
  write(PCI_DEVICE_ID, 2, model.device_id);
  write(PCI_COMMAND, 2, PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER);
  write(PCI_STATUS, 2, PCI_STATUS_CAP_LIST);
  write(PCI_CLASS_PROG, 3, model.class_code);
  if (function.is_endpoint()) {
    write(PCI_SUBSYSTEM_VENDOR_ID, 2, model.vendor_id);
    write(PCI_SUBSYSTEM_ID, 2, model.subsystem_id);
  } else {
    write(PCI_HEADER_TYPE, 1, PCI_HEADER_TYPE_BRIDGE);
    write(PCI_PRIMARY_BUS, 1, function.bus);
    write(PCI_SECONDARY_BUS, 1, function.secondary_bus);
    write(PCI_SUBORDINATE_BUS, 1, function.subordinate_bus);
  }
  write(PCI_CAPABILITY_LIST, 1, kCapabilityOffset);

  // 8 GT/s is generation 3, and each later generation doubles the rate.
  const auto generation = static_cast<unsigned>(std::bit_width(model.gigatransfers_per_second)) - 1;
  const std::uint32_t link = generation | (kLinkLanes << PCI_EXP_LNKSTA_NLW_SHIFT);
  const std::uint32_t flags = kCapabilityVersion | (static_cast<unsigned>(model.port_type) << 4);
  write(kCapabilityOffset + PCI_CAP_LIST_ID, 1, PCI_CAP_ID_EXP);
  write(kCapabilityOffset + PCI_EXP_FLAGS, 2, flags);
  write(kCapabilityOffset + PCI_EXP_LNKCAP, 4, link);
  write(kCapabilityOffset + PCI_EXP_LNKSTA, 2, link);
  return space;
}

void write_function_details(const fs::path& root, const PciFunction& function) {
  const fs::path& folder = function.folder;
  const PciDeviceModel& model = function.model;
  write_line(folder / "vendor", fmt::format("{:#06x}", model.vendor_id));
  write_line(folder / "device", fmt::format("{:#06x}", model.device_id));
  write_line(folder / "subsystem_vendor", fmt::format("{:#06x}", model.vendor_id));
  write_line(folder / "subsystem_device", fmt::format("{:#06x}", model.subsystem_id));
  write_line(folder / "class", fmt::format("{:#08x}", model.class_code));
  write_line(folder / "revision", "0x00");
  write_line(folder / "irq", "0");
  write_line(folder / "numa_node", "0");
  write_file(folder / "config", configuration_space(function));
  write_file(folder / "resource", "");
  write_local_cpus(folder / "local_cpus", folder / "local_cpulist");
  for (const std::string prefix : {"current", "max"}) {
    write_line(folder / (prefix + "_link_speed"),
               fmt::format("{}.0 GT/s PCIe", model.gigatransfers_per_second));
    write_line(folder / (prefix + "_link_width"), std::to_string(kLinkLanes));
  }
  const fs::path driver = root / "sys/bus/pci/drivers" / model.driver;
  link_folder(folder / "subsystem", root / "sys/bus/pci");
  link_folder(folder / "driver", driver);
  link_folder(driver / folder.filename(), folder);
  if (function.is_endpoint()) return;
  link_folder(root / "sys/bus/pci/devices" / folder.filename(), folder);
  write_bus(root, folder, function.secondary_bus);
}

}  // namespace

// Each switch takes a range of buses. The first holds its upstream port, the second holds its downstream
// ports, and each of the others holds one GPU or NIC.
PciTree::PciTree(fs::path root, const machine::HostSpec& host, const nic::Nic& nic) : root_(std::move(root)) {
  for (std::uint32_t index = 0; index < host.pcie_switches(); ++index) {
    const std::uint32_t first_bus = host.bus_of_switch(index);
    const std::uint32_t internal_bus = first_bus + 1;
    const std::uint32_t last_bus = host.bus_of_switch(index + 1) - 1;
    const fs::path root_port = add_function(root_complex_folder(root_), {.model = kRootPortModel,
                                                                         .bus = kRootBus,
                                                                         .slot = index + 1,
                                                                         .secondary_bus = first_bus,
                                                                         .subordinate_bus = last_bus});
    const fs::path upstream_port =
        add_function(root_port, {.model = switch_port_model(PciePortType::kUpstream),
                                 .bus = first_bus,
                                 .secondary_bus = internal_bus,
                                 .subordinate_bus = last_bus});
    for (std::uint32_t i = host.first_gpu_on(index); i < host.first_gpu_on(index + 1); ++i)
      add_endpoint(upstream_port, internal_bus, kGpuModel, host.bus_of_gpu(i));
    for (std::uint32_t i = host.first_nic_on(index); i < host.first_nic_on(index + 1); ++i)
      nic_folders_.push_back(add_endpoint(upstream_port, internal_bus, nic_model(nic), host.bus_of_nic(i)));
  }
}

fs::path PciTree::add_endpoint(const fs::path& upstream_port, std::uint32_t internal_bus,
                               const PciDeviceModel& model, std::uint32_t bus) {
  const fs::path downstream_port =
      add_function(upstream_port, {.model = switch_port_model(PciePortType::kDownstream),
                                   .bus = internal_bus,
                                   .slot = bus - internal_bus - 1,
                                   .secondary_bus = bus,
                                   .subordinate_bus = bus});
  return add_function(downstream_port, {.model = model, .bus = bus});
}

fs::path PciTree::add_function(const fs::path& parent, PciFunction function) {
  function.folder = parent / fmt::format("0000:{:02x}:{:02x}.0", function.bus, function.slot);
  if (function.is_endpoint()) {
    write_line(function.folder / "modalias", modalias(function.model));
    link_folder(root_ / "sys/bus/pci/devices" / function.folder.filename(), function.folder);
  }
  return functions_.emplace_back(std::move(function)).folder;
}

void PciTree::write_details() const {
  write_bus(root_, root_complex_folder(root_), kRootBus);
  make_folders(root_ / "sys/bus/pci/slots");
  for (const PciFunction& function : functions_) write_function_details(root_, function);
}

}  // namespace verbatim::kernel
