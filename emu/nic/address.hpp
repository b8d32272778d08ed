// The addresses of an emulated host. IPv4 addresses come from 198.18.0.0/15, which RFC 2544 reserves for test
// networks; MAC addresses are locally administered.
#pragma once

#include <array>
#include <cstdint>

#include "emu/fabric/packet.hpp"

namespace verbatim::nic {

using Mac = std::array<std::uint8_t, 6>;
using Guid = std::array<std::uint8_t, 8>;
using Gid = std::array<std::uint8_t, 16>;

inline constexpr std::uint32_t kMostHosts = (1U << 17) - 2;
// As mlx5 fills the table: 0 and 1 link-local, 2 and 3 IPv4; the even ones RoCEv1.
inline constexpr unsigned kGids = 4;
inline constexpr std::uint8_t kRoceV2Ipv4Gid = 3;
inline constexpr unsigned kGidTableSize = 255;

constexpr bool is_ipv4(unsigned gid_index) { return gid_index >= 2; }
constexpr fabric::Framing framing_of(unsigned gid_index) {
  if (gid_index % 2 == 0) return fabric::Framing::kRoceV1;
  return is_ipv4(gid_index) ? fabric::Framing::kRoceV2Ipv4 : fabric::Framing::kRoceV2Ipv6;
}

Mac mac_of(fabric::HostId host);
Guid guid_of(fabric::HostId host);
Gid gid_of(fabric::HostId host, unsigned gid_index);
// The host that would own `gid` at that index of its table, or kNoHost.
fabric::HostId host_of(const Gid& gid, unsigned gid_index);

}  // namespace verbatim::nic
