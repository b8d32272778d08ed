#include "emu/kernel/cm/endpoint.hpp"

#include <bit>
#include <cerrno>
#include <cstring>

#include "emu/nic/commands.hpp"

namespace verbatim::kernel::cm {

Endpoint Endpoint::any(bool ipv4) {
  Endpoint endpoint;
  if (ipv4) endpoint.address[10] = endpoint.address[11] = 0xff;
  return endpoint;
}

Endpoint Endpoint::from(const sockaddr_in6& either) {
  if (either.sin6_family == AF_INET6)
    return {std::bit_cast<nic::Gid>(either.sin6_addr), ntohs(either.sin6_port)};
  nic::require(either.sin6_family == AF_INET, EINVAL, "no such address family");
  sockaddr_in narrow{};
  std::memcpy(&narrow, &either, sizeof narrow);
  Endpoint endpoint = any(true);
  std::memcpy(&endpoint.address[12], &narrow.sin_addr, sizeof narrow.sin_addr);
  endpoint.port = ntohs(narrow.sin_port);
  return endpoint;
}

sockaddr_in6 Endpoint::to_socket_address(std::uint32_t scope) const {
  if (!ipv4())
    return {AF_INET6, htons(port), 0, std::bit_cast<in6_addr>(address), address[0] == 0xfe ? scope : 0};
  sockaddr_in narrow{AF_INET, htons(port), {}, {}};
  std::memcpy(&narrow.sin_addr, &address[12], sizeof narrow.sin_addr);
  sockaddr_in6 either{};
  std::memcpy(&either, &narrow, sizeof narrow);
  return either;
}

bool Endpoint::is_loopback() const {
  return ipv4() ? address[12] == IN_LOOPBACKNET : address == std::bit_cast<nic::Gid>(in6addr_loopback);
}

}  // namespace verbatim::kernel::cm
