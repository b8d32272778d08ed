#include "emu/kernel/sysfs/sysfs.hpp"

#include <fmt/format.h>

#include <span>

#include "emu/kernel/device_info.hpp"
#include "emu/kernel/sysfs/file_writing.hpp"
#include "emu/kernel/sysfs/network_interface.hpp"
#include "emu/protocol/uuid.hpp"

namespace verbatim::kernel {
namespace {

namespace fs = std::filesystem;

// Formats a GUID or a GID as sysfs does, such as "fe80:0000:...".
std::string format_hex_groups(std::span<const std::uint8_t> bytes) {
  std::string text;
  for (std::size_t i = 0; i < bytes.size(); i += 2) {
    if (i > 0) text += ':';
    text += fmt::format("{:02x}{:02x}", bytes[i], bytes[i + 1]);
  }
  return text;
}

std::string rdma_device_name(std::uint32_t nic_index) { return fmt::format("mlx5_{}", nic_index); }

}  // namespace

Sysfs::Sysfs(fs::path root, machine::Cluster& cluster, std::uint32_t host)
    : root_(std::move(root)), cluster_(cluster), host_(host), pci_(root_, cluster.host_spec(), nic_at(0)) {
  for (std::uint32_t index = 0; index < cluster.host_spec().nics; ++index) write_nic_essentials(index);
  write_line(root_ / "sys/class/infiniband_verbs/abi_version", "6");  // IB_USER_VERBS_ABI_VERSION
}

nic::Nic& Sysfs::nic_at(std::uint32_t nic_index) const {
  return cluster_.nic(host_ * cluster_.host_spec().nics + nic_index);
}

fs::path Sysfs::rdma_device_folder(std::uint32_t nic_index) const {
  return pci_.nic_folder(nic_index) / "infiniband" / rdma_device_name(nic_index);
}

void Sysfs::write_nic_essentials(std::uint32_t nic_index) {
  const fs::path& pci = pci_.nic_folder(nic_index);
  const std::string name = rdma_device_name(nic_index);
  const std::string guid = format_hex_groups(nic::guid_of(nic_at(nic_index).id()));

  const fs::path device = rdma_device_folder(nic_index);
  write_line(device / "node_type", "1: CA");
  write_line(device / "node_guid", guid);
  write_line(device / "sys_image_guid", guid);
  write_line(device / "board_id", "VERBATIM");
  write_line(device / "fw_ver", fmt::format("{}", fmt::join(kFirmwareVersion, ".")));
  link_folder(device / "device", pci);
  link_folder(root_ / "sys/class/infiniband" / name, device);

  const std::string node = fmt::format("uverbs{}", nic_index);
  const fs::path verbs = pci / "infiniband_verbs" / node;
  write_line(verbs / "ibdev", name);
  write_line(verbs / "dev",
             fmt::format("{}:{}", protocol::kUverbsMajor, protocol::kFirstUverbsMinor + nic_index));
  write_line(verbs / "abi_version", "1");  // MLX5_IB_UVERBS_ABI_VERSION
  link_folder(verbs / "device", pci);
  link_folder(root_ / "sys/class/infiniband_verbs" / node, verbs);
  write_line(root_ / "dev/infiniband" / node, "");
}

void Sysfs::write_static_details() {
  if (has_static_details_) return;
  has_static_details_ = true;
  write_host_identity();
  pci_.write_details();
  for (std::uint32_t index = 0; index < cluster_.host_spec().nics; ++index) write_nic_details(index);
  // Libraries look for this module to learn whether a NIC can register GPU memory.
  if (cluster_.host_spec().gpu_memory) write_line(root_ / "sys/module/nvidia_peermem/version", "580.65.06");
  // The real machine's interfaces stay visible beside the emulated ones.
  std::error_code ignored;
  for (const fs::directory_entry& real : fs::directory_iterator("/sys/class/net", ignored))
    fs::create_symlink(real.path(), root_ / "sys/class/net" / real.path().filename(), ignored);
}

void Sysfs::write_host_identity() {
  // The ID looks random, but depends only on the host's number.
  const auto id = std::bit_cast<protocol::Uuid>(std::array{sim::mix(~host_), sim::mix(host_ + 1)});
  write_line(root_ / "etc/machine-id", fmt::format("{:02x}", fmt::join(id, "")));
  write_line(root_ / "proc/sys/kernel/random/boot_id", protocol::uuid_text("", id).data());
  for (const char* file : {"etc/hostname", "proc/sys/kernel/hostname"})
    write_line(root_ / file, fmt::format("host{}", host_));
}

void Sysfs::write_nic_details(std::uint32_t nic_index) {
  nic::Nic& nic = nic_at(nic_index);
  const fs::path& pci = pci_.nic_folder(nic_index);
  const protocol::Interface netdev = describe_interface(cluster_, host_, nic_index);
  const PortSpeed speed = nearest_port_speed(nic.port().link().rate);

  const fs::path device = rdma_device_folder(nic_index);
  write_line(device / "hca_type", fmt::format("MT{}", nic.spec().profile.pci_device));
  write_line(device / "hw_rev", "0x0");
  write_line(device / "node_desc", fmt::format("host{} {}", host_, rdma_device_name(nic_index)));
  link_folder(device / "subsystem", root_ / "sys/class/infiniband");

  const fs::path port = device / "ports/1";
  write_line(port / "link_layer", nic.is_infiniband() ? "InfiniBand" : "Ethernet");
  write_line(port / "rate", fmt::format("{} Gb/sec ({})", speed.gbps, speed.name));
  write_line(port / "lid", fmt::format("{:#x}", netdev.lid));
  write_line(port / "sm_lid", fmt::format("{:#x}", netdev.sm_lid));
  write_line(port / "sm_sl", "0");
  write_line(port / "cap_mask", fmt::format("{:#010x}", port_capability_flags(nic.is_infiniband())));
  write_line(port / "lid_mask_count", "0");
  write_line(port / "pkeys/0", fmt::format("{:#x}", kDefaultPkey));

  const fs::path net = pci / "net" / netdev.name.data();
  write_line(net / "address", fmt::format("{:02x}", fmt::join(netdev.mac, ":")));
  write_line(net / "ifindex", std::to_string(netdev.index));
  write_line(net / "mtu", std::to_string(netdev.mtu));
  write_line(net / "speed", std::to_string(speed.gbps * 1000));  // in Mb/s
  write_line(net / "dev_port", "0");
  write_line(net / "type", "1");  // ARPHRD_ETHER
  link_folder(net / "subsystem", root_ / "sys/class/net");
  link_folder(net / "device", pci);
  link_folder(root_ / "sys/class/net" / netdev.name.data(), net);

  write_line(root_ / "sys/class/misc/rdma_cm/abi_version", "4");  // RDMA_USER_CM_ABI_VERSION
  write_line(root_ / "dev/infiniband/rdma_cm", "");
}

void Sysfs::refresh_ports() {
  for (std::uint32_t index = 0; index < cluster_.host_spec().nics; ++index) refresh_port(index);
}

void Sysfs::refresh_port(std::uint32_t nic_index) {
  const protocol::Interface netdev = describe_interface(cluster_, host_, nic_index);
  const fs::path port = rdma_device_folder(nic_index) / "ports/1";
  const fs::path net = pci_.nic_folder(nic_index) / "net" / netdev.name.data();
  write_if_changed(port / "state", netdev.is_running ? "4: ACTIVE" : "1: DOWN");
  write_if_changed(port / "phys_state", netdev.is_running ? "5: LinkUp" : "3: Disabled");
  write_if_changed(net / "operstate", netdev.is_running ? "up" : "down");
  refresh_gid_table(port, nic_at(nic_index), netdev.name.data());
  refresh_counters(port, nic_at(nic_index));
}

void Sysfs::refresh_gid_table(const fs::path& port, const nic::Nic& nic, const std::string& netdev_name) {
  // Linux shows every entry. To save files, only a few are shown past the last one that was ever used.
  constexpr std::size_t kUnusedEntriesShown = 4;
  const auto entries_shown =
      std::min<std::size_t>(nic.gids().end() + kUnusedEntriesShown, nic::kGidTableSize);
  for (std::size_t index = 0; index < entries_shown; ++index) {
    const std::optional<nic::GidKind> kind = nic.gids().at(index);
    const std::string name = std::to_string(index);
    const nic::Gid gid = kind ? nic::gid_of(nic.id(), *kind) : nic::Gid{};
    write_if_changed(port / "gids" / name, format_hex_groups(gid));
    const fs::path type_file = port / "gid_attrs/types" / name;
    const fs::path netdev_file = port / "gid_attrs/ndevs" / name;
    if (kind) {
      write_if_changed(type_file, is_v2(*kind) ? "RoCE v2" : "IB/RoCE v1");
      if (!nic.is_infiniband()) write_if_changed(netdev_file, netdev_name);
    } else {
      remove_if_written(type_file);
      remove_if_written(netdev_file);
    }
  }
}

void Sysfs::refresh_counters(const fs::path& port, nic::Nic& nic) {
  constexpr std::uint64_t kBytesPerDataUnit = 4;  // InfiniBand's data counters count 32-bit words.
  const nic::Counters& counters = nic.hardware_counters();
  const auto write_counter = [&](const std::string& name, std::uint64_t value) {
    write_if_changed(port.native() + "/" + name, std::to_string(value));
  };
  const auto write_traffic = [&](const char* direction, const nic::Traffic& traffic) {
    write_counter(fmt::format("counters/port_{}_data", direction), traffic.bytes / kBytesPerDataUnit);
    write_counter(fmt::format("counters/port_{}_packets", direction), traffic.packets);
    write_counter(fmt::format("counters/unicast_{}_packets", direction),
                  traffic.packets - traffic.multicast_packets);
    write_counter(fmt::format("counters/multicast_{}_packets", direction), traffic.multicast_packets);
  };
  write_traffic("xmit", counters.sent);
  write_traffic("rcv", counters.received);
  for (const nic::NamedCounter& counter : nic::kPortCounters)
    write_counter(fmt::format("counters/{}", counter.name), counters.*counter.value);
  for (const nic::NamedCounter& counter : nic::kTransportCounters)
    write_counter(fmt::format("hw_counters/{}", counter.name), counters.*counter.value);
  if (nic.is_infiniband()) return;
  for (const nic::NamedCounter& counter : nic::kCongestionCounters)
    write_counter(fmt::format("hw_counters/{}", counter.name), counters.*counter.value);
}

void Sysfs::write_if_changed(const fs::path& file, const std::string& line) {
  std::string& written = written_lines_[file.native()];
  if (written == line) return;
  written = line;
  write_line(file, line);
}

void Sysfs::remove_if_written(const fs::path& file) {
  if (written_lines_.erase(file.native()) > 0) fs::remove(file);
}

}  // namespace verbatim::kernel
