#include "emu/kernel/sysfs/pci_tree.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <bit>
#include <cstring>

#include "emu/kernel/sysfs/sysfs_files.hpp"
#include "emu/kernel/uverbs/identity.hpp"

namespace verbatim::kernel {
namespace {

namespace fs = std::filesystem;

constexpr std::uint32_t kRootBus = 0x80;
constexpr std::uint32_t kBridgeClass = 0x060400;
constexpr unsigned kLanes = 16;

fs::path root_complex(const fs::path& root) { return root / "sys/devices/pci0000:80"; }

// All of this machine's are near every device.
void write_cpus(const fs::path& mask_file, const fs::path& list_file) {
  const auto cpus = static_cast<unsigned>(sysconf(_SC_NPROCESSORS_CONF));
  std::string mask = fmt::format("{:x}", (std::uint64_t{2} << (cpus - 1) % 32) - 1);
  for (unsigned word = 0; word < (cpus - 1) / 32; ++word) mask += ",ffffffff";
  write_line(mask_file, mask);
  write_line(list_file, fmt::format("0-{}", cpus - 1));
}

void add_bus(const fs::path& root, const fs::path& bridge, std::uint32_t number) {
  const fs::path bus = bridge / "pci_bus" / fmt::format("0000:{:02x}", number);
  write_cpus(bus / "cpuaffinity", bus / "cpulistaffinity");
  link_folder(bus / "device", bridge);
  link_folder(bus / "subsystem", root / "sys/class/pci_bus");
  link_folder(root / "sys/class/pci_bus" / bus.filename(), bus);
}

}  // namespace

// The ids are those of a DGX H100: a Sapphire Rapids root port, a ConnectX-7's switch, and an H100 SXM5.
PciTree::PciTree(fs::path root, const machine::HostSpec& host, const nic::Nic& nic) : root_(std::move(root)) {
  const auto switch_port = [](PortType type) {
    return Part{uverbs::kPciVendor, 0x1979, kBridgeClass, "pcieport", type};
  };
  const Part root_port{0x8086, 0x352a, kBridgeClass, "pcieport", PortType::kRoot};
  const Part gpu{0x10de, 0x2330, 0x030200, "nvidia", PortType::kEndpoint, 32, 0x16c1};
  const Part card{
      uverbs::kPciVendor, nic.spec().profile.pci_device, nic.is_infiniband() ? 0x020700U : 0x020000U,
      "mlx5_core",        PortType::kEndpoint,           nic.spec().profile.pcie_gigatransfers};
  for (std::uint32_t index = 0; index < host.pcie_switches(); ++index) {
    const std::uint32_t first = host.bus_of_switch(index);
    const std::uint32_t last = host.bus_of_switch(index + 1) - 1;
    const fs::path port = add(root_complex(root_), index + 1, {{}, root_port, kRootBus, first, last});
    const fs::path upstream = add(port, 0, {{}, switch_port(PortType::kUpstream), first, first + 1, last});
    const auto attach = [&](const Part& part, std::uint32_t bus) {
      add(add(upstream, bus - first - 2, {{}, switch_port(PortType::kDownstream), first + 1, bus, bus}), 0,
          {{}, part, bus});
    };
    for (std::uint32_t each = host.first_gpu_on(index); each < host.first_gpu_on(index + 1); ++each)
      attach(gpu, host.bus_of_gpu(each));
    for (std::uint32_t each = host.first_nic_on(index); each < host.first_nic_on(index + 1); ++each) {
      attach(card, host.bus_of_nic(each));
      nics_.push_back(functions_.size() - 1);
    }
  }
}

fs::path PciTree::add(const fs::path& parent, std::uint32_t slot, Function function) {
  function.folder = parent / fmt::format("0000:{:02x}:{:02x}.0", function.bus, slot);
  const Part& part = function.part;
  if (part.type == PortType::kEndpoint) {
    // libibverbs picks the provider by this.
    write_line(function.folder / "modalias",
               fmt::format("pci:v{0:08X}d{1:08X}sv{0:08X}sd{2:08X}bc{3:02X}sc{4:02X}i00", part.vendor,
                           part.device, part.subsystem, part.class_code >> 16, part.class_code >> 8 & 0xff));
    link_folder(root_ / "sys/bus/pci/devices" / function.folder.filename(), function.folder);
  }
  return functions_.emplace_back(std::move(function)).folder;
}

// The header, and a PCI Express capability that gives the port's type and its link.
std::string PciTree::configuration_space(const Function& function) {
  constexpr std::size_t kCapability = 0x40;
  const Part& part = function.part;
  std::string bytes(256, '\0');
  const auto set = [&]<class T>(std::size_t offset, T value) {
    std::memcpy(&bytes[offset], &value, sizeof value);
  };
  const auto generation = static_cast<unsigned>(std::bit_width(part.gigatransfers)) - 1;
  set(0x00, std::array<std::uint16_t, 4>{part.vendor, part.device, 0x0006,
                                         0x0010});  // a bus master, with capabilities
  set(0x08, part.class_code << 8);
  if (part.type == PortType::kEndpoint) {
    set(0x2c, std::array{part.vendor, part.subsystem});
  } else {
    set(0x0e, std::uint8_t{1});
    set(0x18, function.bus | function.first_bus_behind << 8 | function.last_bus_behind << 16);
  }
  set(0x34, std::uint8_t{kCapability});
  set(kCapability, 0x10U | (2U | static_cast<unsigned>(part.type) << 4) << 16);
  set(kCapability + 0x0c, generation | kLanes << 4);
  set(kCapability + 0x12, static_cast<std::uint16_t>(generation | kLanes << 4));
  return bytes;
}

void PciTree::add_details() const {
  add_bus(root_, root_complex(root_), kRootBus);
  make_folders(root_ / "sys/bus/pci/slots");
  for (const Function& function : functions_) {
    const fs::path& folder = function.folder;
    const Part& part = function.part;
    for (const auto& [name, value] : {std::pair{"vendor", part.vendor},
                                      {"device", part.device},
                                      {"subsystem_vendor", part.vendor},
                                      {"subsystem_device", part.subsystem}})
      write_line(folder / name, fmt::format("{:#06x}", value));
    write_line(folder / "class", fmt::format("{:#08x}", part.class_code));
    write_line(folder / "revision", "0x00");
    write_line(folder / "irq", "0");
    write_line(folder / "numa_node", "0");
    write_file(folder / "config", configuration_space(function));
    write_file(folder / "resource", "");
    write_cpus(folder / "local_cpus", folder / "local_cpulist");
    for (const std::string which : {"current", "max"}) {
      write_line(folder / (which + "_link_speed"), fmt::format("{}.0 GT/s PCIe", part.gigatransfers));
      write_line(folder / (which + "_link_width"), std::to_string(kLanes));
    }
    const fs::path driver = root_ / "sys/bus/pci/drivers" / part.driver;
    link_folder(folder / "subsystem", root_ / "sys/bus/pci");
    link_folder(folder / "driver", driver);
    link_folder(driver / folder.filename(), folder);
    if (part.type == PortType::kEndpoint) continue;
    link_folder(root_ / "sys/bus/pci/devices" / folder.filename(), folder);
    add_bus(root_, folder, function.first_bus_behind);
  }
}

}  // namespace verbatim::kernel
