#include "emu/process/sysfs.hpp"

#include <fmt/core.h>

#include <fstream>
#include <span>

#include "emu/process/descriptor.hpp"
#include "emu/process/uverbs/identity.hpp"
#include "emu/protocol/protocol.hpp"

namespace verbatim::process {
namespace {

namespace fs = std::filesystem;

void write(const fs::path& file, const std::string& line) {
  fs::create_directories(file.parent_path());
  std::ofstream stream(file);
  checked(stream << line << std::endl ? 0 : -1, "write " + file.string());
}

void link(const fs::path& from, const fs::path& to) {
  fs::create_directories(from.parent_path());
  fs::create_directory_symlink(to.lexically_relative(from.parent_path()), from);
}

std::string in_groups(std::span<const std::uint8_t> bytes) {
  std::string text;
  for (std::size_t at = 0; at < bytes.size(); at += 2)
    text += fmt::format("{}{:02x}{:02x}", at > 0 ? ":" : "", bytes[at], bytes[at + 1]);
  return text;
}

fs::path add_pci_device(const fs::path& root, std::uint32_t pcie_switch, std::uint32_t bus,
                        std::uint32_t vendor, std::uint32_t part) {
  const std::string address = fmt::format("0000:{:02x}:00.0", bus);
  fs::path pci = root / fmt::format("sys/devices/pci0000:80/0000:80:{:02x}.0", pcie_switch + 1) / address;
  write(pci / "vendor", fmt::format("{:#06x}", vendor));
  write(pci / "device", fmt::format("{:#06x}", part));
  write(pci / "numa_node", "0");
  link(root / "sys/bus/pci/devices" / address, pci);
  return pci;
}

void add_nic(const fs::path& root, const nic::Nic& nic, std::uint32_t number, std::uint32_t pcie_switch) {
  const std::uint16_t part = nic.spec().profile.pci_device;
  const fs::path pci =
      add_pci_device(root, pcie_switch, machine::HostSpec::bus_of_nic(number), uverbs::kPciVendor, part);
  const std::string name = fmt::format("mlx5_{}", number);
  const std::string node = fmt::format("uverbs{}", number);
  // libibverbs picks the provider by this.
  write(pci / "modalias",
        fmt::format("pci:v{0:08X}d{1:08X}sv{0:08X}sd00000001bc02sc00i00", uverbs::kPciVendor, part));

  const fs::path device = pci / "infiniband" / name;
  write(device / "node_type", "1: CA");
  write(device / "node_guid", in_groups(nic::guid_of(nic.id())));
  write(device / "sys_image_guid", in_groups(nic::guid_of(nic.id())));
  write(device / "board_id", "VERBATIM");
  write(device / "fw_ver",
        fmt::format("{}.{}.{}", uverbs::kFirmware[0], uverbs::kFirmware[1], uverbs::kFirmware[2]));
  link(device / "device", pci);
  link(root / "sys/class/infiniband" / name, device);

  const fs::path port = device / "ports/1";
  write(port / "link_layer", "Ethernet");
  write(port / "state", "4: ACTIVE");
  write(port / "phys_state", "5: LinkUp");
  write(port / "pkeys/0", "0xffff");
  for (unsigned index = 0; index < nic::kGids; ++index) {
    write(port / "gids" / std::to_string(index), in_groups(nic::gid_of(nic.id(), index)));
    write(port / "gid_attrs/types" / std::to_string(index),
          nic::framing_of(index) == fabric::Framing::kRoceV1 ? "IB/RoCE v1" : "RoCE v2");
  }

  const fs::path verbs = pci / "infiniband_verbs" / node;
  write(verbs / "ibdev", name);
  write(verbs / "dev", fmt::format("{}:{}", protocol::kUverbsMajor, protocol::kUverbsMinor + number));
  write(verbs / "abi_version", "1");
  link(verbs / "device", pci);
  link(root / "sys/class/infiniband_verbs" / node, verbs);
  write(root / "dev/infiniband" / node, "");
}

}  // namespace

void write_sysfs(const fs::path& root, machine::Cluster& cluster, std::uint32_t host) {
  constexpr std::uint32_t kNvidia = 0x10de;
  constexpr std::uint32_t kH100 = 0x2330;
  const machine::HostSpec& spec = cluster.host();
  for (std::uint32_t nic = 0; nic < spec.nics; ++nic)
    add_nic(root, cluster.nic(host * spec.nics + nic), nic, spec.switch_of_nic(nic));
  for (std::uint32_t gpu = 0; gpu < spec.gpus; ++gpu)
    add_pci_device(root, spec.switch_of_gpu(gpu), machine::HostSpec::bus_of_gpu(gpu), kNvidia, kH100);
  write(root / "sys/class/infiniband_verbs/abi_version", "6");
}

}  // namespace verbatim::process
