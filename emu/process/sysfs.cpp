#include "emu/process/sysfs.hpp"

#include <fmt/core.h>

#include <fstream>
#include <span>

#include "emu/machine/host.hpp"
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

}  // namespace

void write_sysfs(const fs::path& root, const nic::Nic& nic) {
  const fs::path pci = root / fmt::format("sys/devices/pci0000:80/0000:{:02x}:00.0", machine::kNicPciBus);
  const std::uint16_t part = nic.spec().profile.pci_device;
  write(pci / "vendor", fmt::format("{:#06x}", uverbs::kPciVendor));
  write(pci / "device", fmt::format("{:#06x}", part));
  write(pci / "numa_node", "0");
  // libibverbs picks the provider by this.
  write(pci / "modalias",
        fmt::format("pci:v{0:08X}d{1:08X}sv{0:08X}sd00000001bc02sc00i00", uverbs::kPciVendor, part));

  const fs::path device = pci / "infiniband/mlx5_0";
  write(device / "node_type", "1: CA");
  write(device / "node_guid", in_groups(nic::guid_of(nic.id())));
  write(device / "sys_image_guid", in_groups(nic::guid_of(nic.id())));
  write(device / "board_id", "VERBATIM");
  write(device / "fw_ver",
        fmt::format("{}.{}.{}", uverbs::kFirmware[0], uverbs::kFirmware[1], uverbs::kFirmware[2]));
  link(device / "device", pci);
  link(root / "sys/class/infiniband/mlx5_0", device);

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

  const fs::path verbs = pci / "infiniband_verbs/uverbs0";
  write(verbs / "ibdev", "mlx5_0");
  write(verbs / "dev", fmt::format("{}:{}", protocol::kUverbsMajor, protocol::kUverbsMinor));
  write(verbs / "abi_version", "1");
  link(verbs / "device", pci);
  link(root / "sys/class/infiniband_verbs/uverbs0", verbs);
  write(root / "sys/class/infiniband_verbs/abi_version", "6");
  write(root / "dev/infiniband/uverbs0", "");
}

}  // namespace verbatim::process
