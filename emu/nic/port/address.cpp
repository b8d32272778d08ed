#include "emu/nic/port/address.hpp"

#include <algorithm>

namespace verbatim::nic {
namespace {

constexpr std::uint32_t kNetwork = 18U << 16;  // the low three bytes of 198.18.0.0

constexpr std::uint8_t byte(std::uint32_t value, unsigned index) {
  return static_cast<std::uint8_t>(value >> 8 * index);
}

}  // namespace

Mac mac_of(fabric::HostId host) {
  const std::uint32_t number = kNetwork + host + 1;
  return {0x02, 0x56, 0x42, byte(number, 2), byte(number, 1), byte(number, 0)};
}

// The modified EUI-64 of RFC 4291, appendix A.
Guid guid_of(fabric::HostId host) {
  const Mac mac = mac_of(host);
  return {static_cast<std::uint8_t>(mac[0] ^ 0x02), mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]};
}

bool is_ipv4(const Gid& gid) { return std::equal(gid.begin(), gid.begin() + 12, gid_of(0, true).begin()); }

bool is_multicast(const Gid& gid) { return is_ipv4(gid) ? gid[12] >> 4 == 0xe : gid[0] == 0xff; }

// RFC 1112, section 6.4, and RFC 2464, section 7.
Mac mac_of(const Gid& gid) {
  if (!is_multicast(gid)) return host_of(gid) != fabric::kNoHost ? mac_of(host_of(gid)) : Mac{};
  if (is_ipv4(gid)) return {0x01, 0x00, 0x5e, static_cast<std::uint8_t>(gid[13] & 0x7f), gid[14], gid[15]};
  return {0x33, 0x33, gid[12], gid[13], gid[14], gid[15]};
}

Gid gid_of(fabric::HostId host, bool ipv4) {
  const Mac mac = mac_of(host);
  if (ipv4) return {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 198, mac[3], mac[4], mac[5]};
  Gid gid{0xfe, 0x80};
  std::ranges::copy(guid_of(host), gid.begin() + 8);
  return gid;
}

fabric::HostId host_of(const Gid& gid) {
  const fabric::HostId host = (gid[13] << 16 | gid[14] << 8 | gid[15]) - kNetwork - 1;
  return host < kMostHosts && gid == gid_of(host, gid[0] == 0) ? host : fabric::kNoHost;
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
  if (entries_.size() + 2 > kGidTableSize) entries_.resize(2);
  entries_.insert(entries_.end(), {GidKind::kIpv4V1, GidKind::kIpv4V2});
  return true;
}

}  // namespace verbatim::nic
