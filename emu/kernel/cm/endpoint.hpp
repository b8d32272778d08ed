#pragma once

#include <netinet/in.h>

#include <cstdint>

#include "emu/nic/port/address.hpp"

namespace verbatim::kernel::cm {

// An IP address and a port. An IPv4 address is mapped, as in a GID.
struct Endpoint {
  nic::Gid address{};
  std::uint16_t port = 0;

  // Throws CommandError unless it is IPv4 or IPv6.
  static Endpoint from(const sockaddr_in6& either);
  static Endpoint any(bool ipv4);
  sockaddr_in6 to_socket_address(std::uint32_t scope) const;

  bool ipv4() const { return nic::is_ipv4(address); }
  bool is_any() const { return address == any(ipv4()).address; }
  bool is_loopback() const;
};

}  // namespace verbatim::kernel::cm
