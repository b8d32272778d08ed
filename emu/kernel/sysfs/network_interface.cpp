#include "emu/kernel/sysfs/network_interface.hpp"

#include <endian.h>
#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "emu/kernel/device_info.hpp"

namespace verbatim::kernel {
namespace {

// Returns the interface MTU that administrators usually choose for an RDMA MTU, such as 4200 for 4096.
std::uint32_t interface_mtu(std::uint32_t rdma_mtu) {
  constexpr std::uint32_t kStandardEthernetMtu = 1500;
  constexpr std::uint32_t kRoomForHeaders = 104;
  return rdma_mtu == 1024 ? kStandardEthernetMtu : rdma_mtu + kRoomForHeaders;
}

}  // namespace

protocol::Interface describe_interface(machine::Cluster& cluster, std::uint32_t host,
                                       std::uint32_t nic_index) {
  nic::Nic& nic = cluster.nic(host * cluster.host().nics + nic_index);
  protocol::Interface netdev{};

  // The name follows systemd's scheme, which derives it from the PCI bus.
  const std::uint32_t bus = cluster.host().bus_of_nic(nic_index);
  const std::string name = nic.is_infiniband() ? fmt::format("ibp{}s0", bus) : fmt::format("enp{}s0np0", bus);
  name.copy(netdev.name.data(), netdev.name.size() - 1);
  netdev.index = protocol::kFirstInterface + nic_index;
  netdev.mtu = interface_mtu(nic.spec().mtu);
  netdev.running = nic.port().up();

  netdev.mac = nic::mac_of(nic.id());
  netdev.has_ipv4 = nic.is_infiniband() || nic.gids().find(nic::GidKind::kIpv4V2).has_value();
  const nic::Gid ipv4_gid = nic::gid_of(nic.id(), nic::GidKind::kIpv4V2);
  std::ranges::copy(std::span(ipv4_gid).last(netdev.ipv4.size()), netdev.ipv4.begin());
  netdev.ipv6 = nic::gid_of(nic.id(), nic::GidKind::kLinkLocalV2);

  netdev.guid = be64toh(std::bit_cast<std::uint64_t>(nic::guid_of(nic.id())));
  const std::string firmware = fmt::format("{}", fmt::join(kFirmwareVersion, "."));
  firmware.copy(netdev.firmware.data(), netdev.firmware.size() - 1);
  if (nic.is_infiniband()) {
    netdev.lid = nic::lid_of(nic.id());
    netdev.sm_lid = nic::lid_of(kSubnetManagerNic);
  }
  return netdev;
}

}  // namespace verbatim::kernel
