#include "emu/nic/port/address.hpp"

#include <algorithm>

namespace verbatim::nic {
namespace {

// A host's MAC, IPv4 and GID addresses all end in the same three bytes. Host 0 is 198.18.0.1.
constexpr std::uint8_t kIpv4FirstByte = 198;
constexpr std::uint32_t kFirstHostSuffix = 18U << 16 | 1;
constexpr std::size_t kIpv4OffsetInGid = 12;

constexpr std::uint8_t byte_of(std::uint32_t value, unsigned index) {
  return static_cast<std::uint8_t>(value >> 8 * index);
}

}  // namespace

Mac mac_of(fabric::HostId host) {
  const std::uint32_t suffix = kFirstHostSuffix + host;
  return {0x02, 'V', 'B', byte_of(suffix, 2), byte_of(suffix, 1), byte_of(suffix, 0)};
}

// The modified EUI-64 of RFC 4291, appendix A.
Guid guid_of(fabric::HostId host) {
  const Mac mac = mac_of(host);
  return {static_cast<std::uint8_t>(mac[0] ^ 0x02), mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]};
}

bool is_ipv4(const Gid& gid) {
  return std::equal(gid.begin(), gid.begin() + kIpv4OffsetInGid, gid_of(0, /*ipv4=*/true).begin());
}

// 224.0.0.0/4, or ff00::/8.
bool is_multicast(const Gid& gid) {
  return is_ipv4(gid) ? gid[kIpv4OffsetInGid] >> 4 == 0xe : gid[0] == 0xff;
}

// RFC 1112, section 6.4, and RFC 2464, section 7.
Mac mac_of(const Gid& gid) {
  if (!is_multicast(gid)) return host_of(gid) != fabric::kNoHost ? mac_of(host_of(gid)) : Mac{};
  if (is_ipv4(gid)) return {0x01, 0x00, 0x5e, static_cast<std::uint8_t>(gid[13] & 0x7f), gid[14], gid[15]};
  return {0x33, 0x33, gid[12], gid[13], gid[14], gid[15]};
}

Gid gid_of(fabric::HostId host, bool ipv4) {
  const Mac mac = mac_of(host);
  if (ipv4) return {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, kIpv4FirstByte, mac[3], mac[4], mac[5]};
  Gid gid{0xfe, 0x80};
  std::ranges::copy(guid_of(host), gid.begin() + 8);
  return gid;
}

fabric::HostId host_of(const Gid& gid) {
  // A suffix below that of the first host wraps to a huge number, which fails the test of kMaxHosts.
  const fabric::HostId host = (gid[13] << 16 | gid[14] << 8 | gid[15]) - kFirstHostSuffix;
  return host < kMaxHosts && gid == gid_of(host, is_ipv4(gid)) ? host : fabric::kNoHost;
}

fabric::HostId host_of_ipv4(std::span<const std::uint8_t, 4> address) {
  Gid gid = gid_of(0, /*ipv4=*/true);
  std::ranges::copy(address, gid.begin() + kIpv4OffsetInGid);
  return host_of(gid);
}

GidTable::GidTable(LinkLayer layer)
    : entries_{GidKind::kLinkLocalV1, GidKind::kLinkLocalV2, GidKind::kIpv4V1, GidKind::kIpv4V2} {
  if (layer == LinkLayer::kInfiniBand) entries_.resize(1);
}

std::optional<std::uint8_t> GidTable::find(GidKind kind) const {
  const auto found = std::find(entries_.begin(), entries_.end(), kind);
  if (found == entries_.end()) return std::nullopt;
  return static_cast<std::uint8_t>(found - entries_.begin());
}

bool GidTable::withdraw_ipv4() {
  if (withdrawals_++ > 0) return false;
  for (std::optional<GidKind>& entry : entries_) {
    if (entry && is_ipv4(*entry)) entry.reset();
  }
  return true;
}

bool GidTable::restore_ipv4() {
  if (--withdrawals_ > 0) return false;
  constexpr std::size_t kGidsPerAddress = 2;
  if (entries_.size() + kGidsPerAddress > kGidTableSize)
    entries_.resize(kGidsPerAddress);  // keeps the link-local ones
  entries_.insert(entries_.end(), {GidKind::kIpv4V1, GidKind::kIpv4V2});
  return true;
}

}  // namespace verbatim::nic
