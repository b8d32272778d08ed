#include "emu/kernel/sysfs/sysfs.hpp"

#include <fmt/format.h>

#include <span>

#include "emu/kernel/sysfs/sysfs_files.hpp"
#include "emu/kernel/uverbs/identity.hpp"
#include "emu/protocol/uuid.hpp"

namespace verbatim::kernel {
namespace {

namespace fs = std::filesystem;

std::string in_groups(std::span<const std::uint8_t> bytes) {
  std::string text;
  for (std::size_t at = 0; at < bytes.size(); at += 2)
    text += fmt::format("{}{:02x}{:02x}", at > 0 ? ":" : "", bytes[at], bytes[at + 1]);
  return text;
}

std::string firmware_version() { return fmt::format("{}", fmt::join(uverbs::kFirmware, ".")); }

std::string device_name(std::uint32_t index) { return fmt::format("mlx5_{}", index); }

}  // namespace

// The MTU is the usual one for that RDMA payload.
protocol::Interface interface_of(machine::Cluster& cluster, std::uint32_t host, std::uint32_t index) {
  nic::Nic& nic = cluster.nic(host * cluster.host().nics + index);
  const nic::Gid ipv4 = nic::gid_of(nic.id(), true);
  const std::uint32_t lid = nic.is_infiniband() ? nic::lid_of(nic.id()) : 0;
  protocol::Interface interface {
    .name = {}, .index = protocol::kFirstInterface + index,
    .mtu = nic.spec().mtu == 1024 ? 1500 : nic.spec().mtu + 104, .running = nic.port().up(),
    .has_ipv4 = nic.is_infiniband() || nic.gids().find(nic::GidKind::kIpv4V2).has_value(),
    .mac = nic::mac_of(nic.id()), .ipv4 = {ipv4[12], ipv4[13], ipv4[14], ipv4[15]},
    .ipv6 = nic::gid_of(nic.id(), false),
    .guid = be64toh(std::bit_cast<std::uint64_t>(nic::guid_of(nic.id()))), .firmware = {}, .lid = lid,
    .sm_lid = lid != 0 ? nic::lid_of(0) : 0U
  };
  firmware_version().copy(interface.firmware.data(), interface.firmware.size() - 1);
  fmt::format_to(interface.name.begin(), fmt::runtime(nic.is_infiniband() ? "ibp{}s0" : "enp{}s0np0"),
                 cluster.host().bus_of_nic(index));
  return interface;
}

Sysfs::Sysfs(fs::path root, machine::Cluster& cluster, std::uint32_t host)
    : root_(std::move(root)),
      cluster_(cluster),
      host_(host),
      pci_(root_, cluster.host(), cluster.nic(host * cluster.host().nics)) {
  for (std::uint32_t nic = 0; nic < cluster.host().nics; ++nic) add_nic(nic);
  write_line(root_ / "sys/class/infiniband_verbs/abi_version", "6");
}

void Sysfs::add_identity() {
  const auto id = std::bit_cast<protocol::Uuid>(std::array{sim::mix(~host_), sim::mix(host_ + 1)});
  write_line(root_ / "etc/machine-id", fmt::format("{:02x}", fmt::join(id, "")));
  write_line(root_ / "proc/sys/kernel/random/boot_id", protocol::uuid_text("", id).data());
  for (const char* file : {"etc/hostname", "proc/sys/kernel/hostname"})
    write_line(root_ / file, fmt::format("host{}", host_));
}

void Sysfs::complete() {
  if (std::exchange(complete_, true)) return;
  add_identity();
  pci_.add_details();
  for (std::uint32_t index = 0; index < cluster_.host().nics; ++index) add_details(index);
  // By this libraries know that a NIC can register GPU memory.
  if (cluster_.host().gpu_memory) write_line(root_ / "sys/module/nvidia_peermem/version", "580.65.06");
  std::error_code ignored;
  for (const fs::directory_entry& real : fs::directory_iterator("/sys/class/net", ignored))
    fs::create_symlink(real.path(), root_ / "sys/class/net" / real.path().filename(), ignored);
}

void Sysfs::set(const fs::path& file, const std::string& line) {
  if (std::exchange(contents_[file.native()], line) != line) write_line(file, line);
}

void Sysfs::add_nic(std::uint32_t index) {
  const nic::Nic& nic = cluster_.nic(host_ * cluster_.host().nics + index);
  const fs::path& pci = pci_.folder_of_nic(index);
  const std::string name = device_name(index);
  const std::string node = fmt::format("uverbs{}", index);

  const fs::path device = pci / "infiniband" / name;
  write_line(device / "node_type", "1: CA");
  write_line(device / "node_guid", in_groups(nic::guid_of(nic.id())));
  write_line(device / "sys_image_guid", in_groups(nic::guid_of(nic.id())));
  write_line(device / "board_id", "VERBATIM");
  write_line(device / "fw_ver", firmware_version());
  link_folder(device / "device", pci);
  link_folder(root_ / "sys/class/infiniband" / name, device);

  const fs::path verbs = pci / "infiniband_verbs" / node;
  write_line(verbs / "ibdev", name);
  write_line(verbs / "dev", fmt::format("{}:{}", protocol::kUverbsMajor, protocol::kUverbsMinor + index));
  write_line(verbs / "abi_version", "1");
  link_folder(verbs / "device", pci);
  link_folder(root_ / "sys/class/infiniband_verbs" / node, verbs);
  write_line(root_ / "dev/infiniband" / node, "");
}

void Sysfs::add_details(std::uint32_t index) {
  nic::Nic& nic = cluster_.nic(host_ * cluster_.host().nics + index);
  const fs::path& pci = pci_.folder_of_nic(index);
  const protocol::Interface interface = interface_of(cluster_, host_, index);

  const fs::path device = pci / "infiniband" / device_name(index);
  const uverbs::PortSpeed speed = uverbs::port_speed(nic.port().link().rate);
  write_line(device / "hca_type", fmt::format("MT{}", nic.spec().profile.pci_device));
  write_line(device / "hw_rev", "0x0");
  write_line(device / "node_desc", fmt::format("host{} {}", host_, device_name(index)));
  write_line(device / "ports/1/link_layer", nic.is_infiniband() ? "InfiniBand" : "Ethernet");
  write_line(device / "ports/1/rate", fmt::format("{} Gb/sec ({})", speed.gbps, speed.name));
  write_line(device / "ports/1/lid", fmt::format("{:#x}", interface.lid));
  write_line(device / "ports/1/sm_lid", fmt::format("{:#x}", interface.sm_lid));
  write_line(device / "ports/1/sm_sl", "0");
  write_line(device / "ports/1/cap_mask",
             fmt::format("{:#010x}", uverbs::port_capabilities(nic.is_infiniband())));
  link_folder(device / "subsystem", root_ / "sys/class/infiniband");
  write_line(device / "ports/1/lid_mask_count", "0");
  write_line(device / "ports/1/pkeys/0", "0xffff");

  const fs::path net = pci / "net" / interface.name.data();
  write_line(net / "address", fmt::format("{:02x}", fmt::join(interface.mac, ":")));
  write_line(net / "ifindex", std::to_string(interface.index));
  write_line(net / "mtu", std::to_string(interface.mtu));
  write_line(net / "speed", std::to_string(speed.gbps * 1000));
  write_line(net / "dev_port", "0");
  write_line(net / "type", "1");
  link_folder(net / "subsystem", root_ / "sys/class/net");
  link_folder(net / "device", pci);
  link_folder(root_ / "sys/class/net" / interface.name.data(), net);
  write_line(root_ / "sys/class/misc/rdma_cm/abi_version", "4");
  write_line(root_ / "dev/infiniband/rdma_cm", "");
}

void Sysfs::refresh_ports() {
  for (std::uint32_t index = 0; index < cluster_.host().nics; ++index) refresh_port(index);
}

// Of the GID table's empty tail only a few entries are there.
void Sysfs::refresh_port(std::uint32_t index) {
  constexpr std::size_t kEmptyShown = 4;
  nic::Nic& nic = cluster_.nic(host_ * cluster_.host().nics + index);
  const protocol::Interface interface = interface_of(cluster_, host_, index);
  const fs::path port = pci_.folder_of_nic(index) / "infiniband" / device_name(index) / "ports/1";
  set(port / "state", interface.running ? "4: ACTIVE" : "1: DOWN");
  set(port / "phys_state", interface.running ? "5: LinkUp" : "3: Disabled");
  set(pci_.folder_of_nic(index) / "net" / interface.name.data() / "operstate",
      interface.running ? "up" : "down");
  for (std::size_t entry = 0;
       entry < std::min<std::size_t>(nic.gids().end() + kEmptyShown, nic::kGidTableSize); ++entry) {
    const std::optional<nic::GidKind> kind = nic.gids().at(entry);
    const std::string name = std::to_string(entry);
    set(port / "gids" / name, in_groups(kind ? nic::gid_of(nic.id(), *kind) : nic::Gid{}));
    const fs::path type = port / "gid_attrs/types" / name;
    const fs::path owner = port / "gid_attrs/ndevs" / name;
    if (kind) {
      set(type, is_v2(*kind) ? "RoCE v2" : "IB/RoCE v1");
      if (!nic.is_infiniband()) set(owner, interface.name.data());
    } else {
      for (const fs::path& file : {type, owner}) {
        if (contents_.erase(file.native()) > 0) fs::remove(file);
      }
    }
  }
  refresh_counters(port, nic);
}

// Data is counted in words of four bytes.
void Sysfs::refresh_counters(const fs::path& port, nic::Nic& nic) {
  const nic::Counters& count = nic.count();
  const auto show = [&](const std::string& name, std::uint64_t value) {
    set(port.native() + "/" + name, std::to_string(value));
  };
  for (const auto& [way, traffic] : {std::pair("xmit", count.sent), std::pair("rcv", count.received)}) {
    show(fmt::format("counters/port_{}_data", way), traffic.bytes / 4);
    show(fmt::format("counters/port_{}_packets", way), traffic.packets);
    show(fmt::format("counters/unicast_{}_packets", way), traffic.packets - traffic.multicast_packets);
    show(fmt::format("counters/multicast_{}_packets", way), traffic.multicast_packets);
  }
  for (const nic::NamedCounter& counter : nic::kPortCounters)
    show(fmt::format("counters/{}", counter.name), count.*counter.value);
  for (const nic::NamedCounter& counter : nic::kTransportCounters)
    show(fmt::format("hw_counters/{}", counter.name), count.*counter.value);
  if (nic.is_infiniband()) return;
  for (const nic::NamedCounter& counter : nic::kCongestionCounters)
    show(fmt::format("hw_counters/{}", counter.name), count.*counter.value);
}

}  // namespace verbatim::kernel
