#include "emu/kernel/cm/endpoint.hpp"

#include <bit>
#include <cerrno>
#include <cstring>

#include "emu/nic/commands.hpp"

namespace verbatim::kernel::cm {

// An IPv4 address is held as ::ffff:a.b.c.d.
Endpoint Endpoint::wildcard(IpFamily family) {
  Endpoint endpoint;
  if (family == IpFamily::kIpv4) {
    endpoint.address[kIpv4Offset - 2] = 0xff;
    endpoint.address[kIpv4Offset - 1] = 0xff;
  }
  return endpoint;
}

Endpoint Endpoint::loopback(IpFamily family) {
  Endpoint endpoint = wildcard(family);
  if (family == IpFamily::kIpv4) endpoint.address[kIpv4Offset] = IN_LOOPBACKNET;
  endpoint.address.back() = 1;
  return endpoint;
}

bool Endpoint::is_loopback() const {
  if (is_ipv4()) return address[kIpv4Offset] == IN_LOOPBACKNET;
  return address == loopback(IpFamily::kIpv6).address;
}

Endpoint Endpoint::from_socket_address(const sockaddr_in6& socket_address) {
  if (socket_address.sin6_family == AF_INET6)
    return {.address = std::bit_cast<nic::Gid>(socket_address.sin6_addr),
            .port = ntohs(socket_address.sin6_port)};
  nic::require(socket_address.sin6_family == AF_INET, EINVAL, "the address is neither IPv4 nor IPv6");
  sockaddr_in ipv4{};
  std::memcpy(&ipv4, &socket_address, sizeof ipv4);
  Endpoint endpoint = wildcard(IpFamily::kIpv4);
  std::memcpy(&endpoint.address[kIpv4Offset], &ipv4.sin_addr, sizeof ipv4.sin_addr);
  endpoint.port = ntohs(ipv4.sin_port);
  return endpoint;
}

sockaddr_in6 Endpoint::to_socket_address(std::uint32_t scope_id) const {
  sockaddr_in6 result{};
  if (is_ipv4()) {
    sockaddr_in ipv4{};
    ipv4.sin_family = AF_INET;
    ipv4.sin_port = htons(port);
    std::memcpy(&ipv4.sin_addr, &address[kIpv4Offset], sizeof ipv4.sin_addr);
    std::memcpy(&result, &ipv4, sizeof ipv4);
    return result;
  }
  result.sin6_family = AF_INET6;
  result.sin6_port = htons(port);
  result.sin6_addr = std::bit_cast<in6_addr>(address);
  const bool is_link_local = address[0] == 0xfe;
  if (is_link_local) result.sin6_scope_id = scope_id;
  return result;
}

}  // namespace verbatim::kernel::cm
