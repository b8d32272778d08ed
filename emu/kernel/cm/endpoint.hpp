// An IP address and a port, as the RDMA connection manager uses them.
#pragma once

#include <netinet/in.h>

#include <cstddef>
#include <cstdint>

#include "emu/nic/port/address.hpp"

namespace verbatim::kernel::cm {

// As in a GID, an IPv4 address is held as ::ffff:a.b.c.d. Its own four bytes start at this offset.
inline constexpr std::size_t kIpv4Offset = 12;

enum class IpFamily : std::uint8_t { kIpv4, kIpv6 };

struct Endpoint {
  nic::Gid address{};
  std::uint16_t port = 0;

  // The CM's ABI passes both families in a sockaddr_in6. Any other family throws nic::CommandError.
  static Endpoint from_socket_address(const sockaddr_in6& socket_address);
  // `scope_id` is used only for a link-local IPv6 address.
  sockaddr_in6 to_socket_address(std::uint32_t scope_id) const;

  // These return 0.0.0.0 or ::, and 127.0.0.1 or ::1, with port 0.
  static Endpoint wildcard(IpFamily family);
  static Endpoint loopback(IpFamily family);

  bool is_ipv4() const { return nic::is_ipv4(address); }
  IpFamily family() const { return is_ipv4() ? IpFamily::kIpv4 : IpFamily::kIpv6; }
  bool is_wildcard() const { return address == wildcard(family()).address; }
  bool is_loopback() const;
};

}  // namespace verbatim::kernel::cm
