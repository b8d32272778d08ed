// The addresses of an emulated NIC. All follow from its HostId. IPv4 addresses come from 198.18.0.0/15, which
// RFC 2544 reserves for test networks. MAC addresses are locally administered ones.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "emu/fabric/routing/groups.hpp"

namespace verbatim::nic {

using Mac = std::array<std::uint8_t, 6>;
using Guid = std::array<std::uint8_t, 8>;
using fabric::Gid;
using fabric::LinkLayer;

inline constexpr std::uint32_t kMaxHosts = (1U << 17) - 2;  // the addresses in a /15 network
inline constexpr unsigned kGidTableSize = 255;
inline constexpr std::uint16_t kFirstMulticastLid = 0xc000;
inline constexpr std::uint16_t kRoceV2Port = 4791;
// The traffic class of an IP header is the DSCP, followed by this many bits of ECN.
inline constexpr unsigned kEcnBits = 2;

// In the order in which mlx5 fills a RoCE port's GID table. An InfiniBand port has only the first.
enum class GidKind : std::uint8_t { kLinkLocalV1, kLinkLocalV2, kIpv4V1, kIpv4V2 };
inline constexpr std::uint8_t kRoceV2Ipv4Gid = 3;  // the index of kIpv4V2 in a new table

constexpr bool is_ipv4(GidKind kind) { return kind >= GidKind::kIpv4V1; }
constexpr bool is_v2(GidKind kind) { return kind == GidKind::kLinkLocalV2 || kind == GidKind::kIpv4V2; }
bool is_ipv4(const Gid& gid);
bool is_multicast(const Gid& gid);

Mac mac_of(fabric::HostId host);
// Also works for a multicast GID. Returns all zeros if no host could have the GID.
Mac mac_of(const Gid& gid);
Guid guid_of(fabric::HostId host);
Gid gid_of(fabric::HostId host, bool ipv4);
inline Gid gid_of(fabric::HostId host, GidKind kind) { return gid_of(host, is_ipv4(kind)); }
Gid gid_of(fabric::HostId host, unsigned index) = delete;  // only a port's GidTable knows what an index means
// Host N has LID N + 1, because LID 0 is reserved. Multicast groups take LIDs from kFirstMulticastLid on.
constexpr std::uint16_t lid_of(fabric::HostId destination) {
  constexpr std::uint32_t kMulticastLids = 0x1000;
  const bool is_group = fabric::is_group(destination);
  return static_cast<std::uint16_t>(is_group ? kFirstMulticastLid + destination % kMulticastLids
                                             : destination + 1);
}

// These give the host that would have the address, or kNoHost. That host need not exist in the cluster.
fabric::HostId host_of(const Gid& gid);
fabric::HostId host_of_ipv4(std::span<const std::uint8_t, 4> address);
constexpr fabric::HostId host_of_lid(std::uint16_t lid) { return lid - 1U; }  // LID 0 wraps to kNoHost

class GidTable {
 public:
  explicit GidTable(LinkLayer layer);

  std::optional<GidKind> at(std::size_t index) const {
    return index < entries_.size() ? entries_[index] : std::nullopt;
  }
  std::optional<std::uint8_t> find(GidKind kind) const;
  // The entries from this index on have never been used.
  std::size_t end() const { return entries_.size(); }

  // These two remove the host's IPv4 address, and bring it back. Linux cannot use an index again while a QP
  // still refers to it, so the address comes back at new indexes. Withdrawals may overlap. Both functions
  // return whether the table has changed.
  bool withdraw_ipv4();
  bool restore_ipv4();

 private:
  std::vector<std::optional<GidKind>> entries_;
  unsigned withdrawals_ = 0;
};

}  // namespace verbatim::nic
