#include "emu/nic/address.hpp"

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

Gid gid_of(fabric::HostId host, unsigned gid_index) {
  const Mac mac = mac_of(host);
  if (is_ipv4(gid_index)) return {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 198, mac[3], mac[4], mac[5]};
  Gid gid{0xfe, 0x80};
  std::ranges::copy(guid_of(host), gid.begin() + 8);
  return gid;
}

fabric::HostId host_of(const Gid& gid, unsigned gid_index) {
  const fabric::HostId host = (gid[13] << 16 | gid[14] << 8 | gid[15]) - kNetwork - 1;
  return host < kMostHosts && gid == gid_of(host, gid_index) ? host : fabric::kNoHost;
}

}  // namespace verbatim::nic
