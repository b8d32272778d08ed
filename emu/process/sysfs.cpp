#include "emu/process/sysfs.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <span>

#include "emu/process/descriptor.hpp"
#include "emu/process/uverbs/identity.hpp"

namespace verbatim::process {
namespace {

namespace fs = std::filesystem;
using machine::HostSpec;

// Whatever the umask, since a program may become another user.
void make_folders(const fs::path& folder) {
  if (exists(folder)) return;
  make_folders(folder.parent_path());
  create_directory(folder);
  chmod(folder.c_str(), 0755);
}

// In place, so that a reader never finds it empty.
void write(const fs::path& file, const std::string& line) {
  make_folders(file.parent_path());
  const Descriptor stream(open(file.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
  fchmod(stream.get(), 0644);
  const std::string text = line + "\n";
  checked(pwrite(stream.get(), text.data(), text.size(), 0), "write " + file.string());
  checked(ftruncate(stream.get(), static_cast<off_t>(text.size())), "write " + file.string());
}

void link(const fs::path& from, const fs::path& to) {
  make_folders(from.parent_path());
  fs::create_directory_symlink(to.lexically_relative(from.parent_path()), from);
}

std::string in_groups(std::span<const std::uint8_t> bytes) {
  std::string text;
  for (std::size_t at = 0; at < bytes.size(); at += 2)
    text += fmt::format("{}{:02x}{:02x}", at > 0 ? ":" : "", bytes[at], bytes[at + 1]);
  return text;
}

fs::path pci_path(const fs::path& root, std::uint32_t pcie_switch, std::uint32_t bus) {
  return root / fmt::format("sys/devices/pci0000:80/0000:80:{:02x}.0/0000:{:02x}:00.0", pcie_switch + 1, bus);
}

void add_pci_device(const fs::path& root, const fs::path& pci, std::uint32_t vendor, std::uint32_t part) {
  write(pci / "vendor", fmt::format("{:#06x}", vendor));
  write(pci / "device", fmt::format("{:#06x}", part));
  write(pci / "numa_node", "0");
  link(root / "sys/bus/pci/devices" / pci.filename(), pci);
}

std::string device_name(std::uint32_t index) { return fmt::format("mlx5_{}", index); }

}  // namespace

// The MTU is the usual one for that RDMA payload.
protocol::Interface interface_of(machine::Cluster& cluster, std::uint32_t host, std::uint32_t index) {
  nic::Nic& nic = cluster.nic(host * cluster.host().nics + index);
  const nic::Gid ipv4 = nic::gid_of(nic.id(), true);
  protocol::Interface interface {
    {}, protocol::kFirstInterface + index,
        nic.spec().mtu == 1024 ? 1500 : nic.spec().mtu + 104, nic.port().up(),
        nic.is_infiniband() || nic.gids().find(nic::GidKind::kIpv4V2).has_value(), nic::mac_of(nic.id()),
        {ipv4[12], ipv4[13], ipv4[14], ipv4[15]}, nic::gid_of(nic.id(), false)
  };
  fmt::format_to(interface.name.begin(), fmt::runtime(nic.is_infiniband() ? "ibp{}s0" : "enp{}s0np0"),
                 HostSpec::bus_of_nic(index));
  return interface;
}

Sysfs::Sysfs(fs::path root, machine::Cluster& cluster, std::uint32_t host)
    : root_(std::move(root)), cluster_(cluster), host_(host) {
  constexpr std::uint32_t kNvidia = 0x10de;
  constexpr std::uint32_t kH100 = 0x2330;
  const HostSpec& spec = cluster.host();
  for (std::uint32_t nic = 0; nic < spec.nics; ++nic) add_nic(nic);
  for (std::uint32_t gpu = 0; gpu < spec.gpus; ++gpu)
    add_pci_device(root_, pci_path(root_, spec.switch_of_gpu(gpu), HostSpec::bus_of_gpu(gpu)), kNvidia,
                   kH100);
  write(root_ / "sys/class/infiniband_verbs/abi_version", "6");
}

fs::path Sysfs::pci_folder(std::uint32_t nic) const {
  return pci_path(root_, cluster_.host().switch_of_nic(nic), HostSpec::bus_of_nic(nic));
}

void Sysfs::set(const fs::path& file, const std::string& line) {
  if (std::exchange(contents_[file.native()], line) != line) write(file, line);
}

void Sysfs::add_nic(std::uint32_t index) {
  const nic::Nic& nic = cluster_.nic(host_ * cluster_.host().nics + index);
  const std::uint16_t part = nic.spec().profile.pci_device;
  const fs::path pci = pci_folder(index);
  add_pci_device(root_, pci, uverbs::kPciVendor, part);
  const std::string name = device_name(index);
  const std::string node = fmt::format("uverbs{}", index);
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
  link(root_ / "sys/class/infiniband" / name, device);

  const fs::path verbs = pci / "infiniband_verbs" / node;
  write(verbs / "ibdev", name);
  write(verbs / "dev", fmt::format("{}:{}", protocol::kUverbsMajor, protocol::kUverbsMinor + index));
  write(verbs / "abi_version", "1");
  link(verbs / "device", pci);
  link(root_ / "sys/class/infiniband_verbs" / node, verbs);
  write(root_ / "dev/infiniband" / node, "");
}

void Sysfs::add_details(std::uint32_t index) {
  nic::Nic& nic = cluster_.nic(host_ * cluster_.host().nics + index);
  const fs::path pci = pci_folder(index);
  const auto cpus = static_cast<unsigned>(sysconf(_SC_NPROCESSORS_CONF));
  std::string mask = fmt::format("{:x}", (std::uint64_t{2} << (cpus - 1) % 32) - 1);
  for (unsigned word = 0; word < (cpus - 1) / 32; ++word) mask += ",ffffffff";
  write(pci / "local_cpus", mask);
  write(pci / "local_cpulist", fmt::format("0-{}", cpus - 1));
  write(pci / "class", nic.is_infiniband() ? "0x020700" : "0x020000");
  for (const std::string which : {"current", "max"}) {
    write(pci / (which + "_link_speed"),
          fmt::format("{}.0 GT/s PCIe", nic.spec().profile.pcie_gigatransfers));
    write(pci / (which + "_link_width"), "16");
  }

  const fs::path device = pci / "infiniband" / device_name(index);
  const uverbs::PortSpeed speed = uverbs::port_speed(nic.port().link().rate);
  write(device / "hca_type", fmt::format("MT{}", nic.spec().profile.pci_device));
  write(device / "hw_rev", "0x0");
  write(device / "node_desc", fmt::format("host{} {}", host_, device_name(index)));
  write(device / "ports/1/link_layer", nic.is_infiniband() ? "InfiniBand" : "Ethernet");
  write(device / "ports/1/rate", fmt::format("{} Gb/sec ({})", speed.gbps, speed.name));
  write(device / "ports/1/lid", fmt::format("{:#x}", nic.is_infiniband() ? nic::lid_of(nic.id()) : 0));
  write(device / "ports/1/sm_lid", fmt::format("{:#x}", nic.is_infiniband() ? nic::lid_of(0) : 0));
  write(device / "ports/1/lid_mask_count", "0");
  write(device / "ports/1/pkeys/0", "0xffff");

  const protocol::Interface interface = interface_of(cluster_, host_, index);
  const fs::path net = pci / "net" / interface.name.data();
  write(net / "address", fmt::format("{:02x}", fmt::join(interface.mac, ":")));
  write(net / "ifindex", std::to_string(interface.index));
  write(net / "mtu", std::to_string(interface.mtu));
  write(net / "speed", std::to_string(speed.gbps * 1000));
  write(net / "dev_port", "0");
  link(net / "device", pci);
  link(root_ / "sys/class/net" / interface.name.data(), net);
  write(root_ / "sys/class/misc/rdma_cm/abi_version", "4");
  write(root_ / "dev/infiniband/rdma_cm", "");
}

void Sysfs::refresh(bool detail) {
  if (!detail) return;
  for (std::uint32_t index = 0; index < cluster_.host().nics; ++index) {
    if (!detailed_) add_details(index);
    refresh_port(index);
  }
  detailed_ = true;
}

// Of the GID table's empty tail only a few entries are there.
void Sysfs::refresh_port(std::uint32_t index) {
  constexpr std::size_t kEmptyShown = 4;
  nic::Nic& nic = cluster_.nic(host_ * cluster_.host().nics + index);
  const protocol::Interface interface = interface_of(cluster_, host_, index);
  const fs::path port = pci_folder(index) / "infiniband" / device_name(index) / "ports/1";
  set(port / "state", interface.running ? "4: ACTIVE" : "1: DOWN");
  set(port / "phys_state", interface.running ? "5: LinkUp" : "3: Disabled");
  set(pci_folder(index) / "net" / interface.name.data() / "operstate", interface.running ? "up" : "down");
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

}  // namespace verbatim::process
