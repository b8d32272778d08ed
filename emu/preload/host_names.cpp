// Gives each emulated host a name of its own, hostN, which resolves to the address of its first NIC.
#undef _FORTIFY_SOURCE  // NOLINT(bugprone-reserved-identifier): it would define gethostname inline

#include <arpa/inet.h>
#include <netdb.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <string_view>

#include "emu/preload/channel.hpp"
#include "emu/preload/interfaces.hpp"
#include "emu/preload/real.hpp"

namespace verbatim::preload {
namespace {

using Text = std::array<char, 32>;

Text name_of(std::uint64_t host) {
  Text name{};
  std::snprintf(name.data(), name.size(), "host%lu", static_cast<unsigned long>(host));
  return name;
}

std::optional<std::uint64_t> host_named(const char* name) {
  const std::string_view text = name != nullptr ? name : "";
  std::uint64_t host = UINT64_MAX;
  if (text.starts_with("host")) std::from_chars(text.begin() + 4, text.end(), host);
  return host < cluster_shape().hosts && text == name_of(host).data() ? std::optional(host) : std::nullopt;
}

// A socket shows the address on the loopback that stands for it, so that counts too.
std::optional<std::uint64_t> host_at(const void* ipv4) {
  std::uint32_t address = 0;
  std::memcpy(&address, ipv4, sizeof address);
  address = ntohl(address);
  if (address >> 24 == IN_LOOPBACKNET) address = (address & 0xffffff) | (protocol::kIpv4Network & 0xff000000);
  const std::uint64_t host = (address - protocol::kIpv4Network - 1) / cluster_shape().nics;
  return host < cluster_shape().hosts ? std::optional(host) : std::nullopt;
}

Text address_of(std::uint64_t host) {
  const in_addr address{
      htonl(protocol::kIpv4Network + 1 + static_cast<std::uint32_t>(host * cluster_shape().nics))};
  Text text{};
  inet_ntop(AF_INET, &address, text.data(), text.size());
  return text;
}

// The C library builds the entry from the number, without asking anybody.
int entry_for(std::uint64_t host, hostent* entry, char* room, std::size_t size, hostent** result,
              int* error) {
  *result = nullptr;
  if (size < sizeof(Text)) return ERANGE;
  const int status = VERBATIM_REAL(gethostbyname_r)(address_of(host).data(), entry, room + sizeof(Text),
                                                    size - sizeof(Text), result, error);
  if (*result != nullptr)
    entry->h_name = static_cast<char*>(std::memcpy(room, name_of(host).data(), sizeof(Text)));
  return status;
}

hostent* entry_for(std::uint64_t host) {
  static hostent entry;
  alignas(void*) static std::array<char, 512> room;
  hostent* result = nullptr;
  entry_for(host, &entry, room.data(), room.size(), &result, &h_errno);
  return result;
}

}  // namespace
}  // namespace verbatim::preload

using namespace verbatim::preload;

VERBATIM_EXPORT int uname(utsname* names) {
  const int result = VERBATIM_REAL(uname)(names);
  if (const std::optional<std::uint64_t> host = result == 0 ? own_host() : std::nullopt)
    std::strncpy(names->nodename, name_of(*host).data(), sizeof names->nodename);
  return result;
}

VERBATIM_EXPORT int gethostname(char* name, std::size_t size) {
  utsname names{};
  if (uname(&names) != 0) return -1;
  const std::size_t needed = std::strlen(names.nodename) + 1;
  std::memcpy(name, names.nodename, std::min(size, needed));
  if (needed <= size) return 0;
  errno = ENAMETOOLONG;
  return -1;
}

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming): libc's name
VERBATIM_EXPORT int __gethostname_chk(char* name, std::size_t size, std::size_t /*room*/) {
  return gethostname(name, size);
}

VERBATIM_EXPORT long gethostid() {
  const std::optional<std::uint64_t> host = own_host();
  return host ? static_cast<long>(*host + 1) : VERBATIM_REAL(gethostid)();
}

VERBATIM_EXPORT int getaddrinfo(const char* node, const char* service, const addrinfo* hints,
                                addrinfo** addresses) {
  if (const std::optional<std::uint64_t> host = host_named(node)) {
    addrinfo numeric = hints != nullptr ? *hints : addrinfo{};
    numeric.ai_flags &= ~AI_ADDRCONFIG;
    if ((numeric.ai_flags & AI_NUMERICHOST) != 0) return EAI_NONAME;
    const int status = VERBATIM_REAL(getaddrinfo)(address_of(*host).data(), service, &numeric, addresses);
    // The name is never longer than the number that it replaces.
    if (char* const canonical = status == 0 ? (*addresses)->ai_canonname : nullptr)
      std::memcpy(canonical, node, std::strlen(node) + 1);
    return status;
  }
  // The C library looks up the interface of a link-local address past our hook, but it takes an index too.
  const char* const scope = node != nullptr ? std::strchr(node, '%') : nullptr;
  const std::optional<verbatim::protocol::Interface> interface =
      scope != nullptr ? find_interface(std::string_view(scope + 1)) : std::nullopt;
  std::array<char, 64> numbered{};
  if (interface)
    std::snprintf(numbered.data(), numbered.size(), "%.*s%%%u", static_cast<int>(scope - node), node,
                  interface->index);
  return VERBATIM_REAL(getaddrinfo)(interface ? numbered.data() : node, service, hints, addresses);
}

VERBATIM_EXPORT int getnameinfo(const sockaddr* address, socklen_t size, char* name, socklen_t room,
                                char* service, socklen_t service_room, int flags) {
  const bool asks = name != nullptr && (flags & NI_NUMERICHOST) == 0 && address != nullptr &&
                    size >= sizeof(sockaddr_in) && address->sa_family == AF_INET;
  const std::optional<std::uint64_t> host =
      asks ? host_at(&reinterpret_cast<const sockaddr_in*>(address)->sin_addr) : std::nullopt;
  const int status = VERBATIM_REAL(getnameinfo)(address, size, name, room, service, service_room,
                                                host ? (flags | NI_NUMERICHOST) & ~NI_NAMEREQD : flags);
  if (host && status == 0) std::snprintf(name, room, "%s", name_of(*host).data());
  return status;
}

VERBATIM_EXPORT hostent* gethostbyname(const char* name) {
  const std::optional<std::uint64_t> host = host_named(name);
  return host ? entry_for(*host) : VERBATIM_REAL(gethostbyname)(name);
}

VERBATIM_EXPORT int gethostbyname_r(const char* name, hostent* entry, char* room, std::size_t size,
                                    hostent** result, int* error) {
  const std::optional<std::uint64_t> host = host_named(name);
  return host ? entry_for(*host, entry, room, size, result, error)
              : VERBATIM_REAL(gethostbyname_r)(name, entry, room, size, result, error);
}

VERBATIM_EXPORT hostent* gethostbyaddr(const void* address, socklen_t size, int family) {
  const std::optional<std::uint64_t> host =
      family == AF_INET && size == sizeof(in_addr) ? host_at(address) : std::nullopt;
  return host ? entry_for(*host) : VERBATIM_REAL(gethostbyaddr)(address, size, family);
}

VERBATIM_EXPORT int gethostbyaddr_r(const void* address, socklen_t length, int family, hostent* entry,
                                    char* room, std::size_t size, hostent** result, int* error) {
  const std::optional<std::uint64_t> host =
      family == AF_INET && length == sizeof(in_addr) ? host_at(address) : std::nullopt;
  return host ? entry_for(*host, entry, room, size, result, error)
              : VERBATIM_REAL(gethostbyaddr_r)(address, length, family, entry, room, size, result, error);
}
