// Hooks the libc functions that give and resolve host names. Emulated host N is called hostN, and that name
// resolves to the address of the host's first NIC.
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
#include "emu/preload/environment.hpp"
#include "emu/preload/network/interfaces.hpp"
#include "emu/preload/real.hpp"

namespace verbatim::preload {
namespace {

using ShortText = std::array<char, 32>;

ShortText name_of(std::uint64_t host) {
  ShortText name{};
  std::snprintf(name.data(), name.size(), "host%lu", static_cast<unsigned long>(host));
  return name;
}

std::optional<std::uint64_t> find_host_by_name(const char* name) {
  constexpr std::string_view kPrefix = "host";
  const std::string_view text = name != nullptr ? name : "";
  if (!text.starts_with(kPrefix)) return std::nullopt;
  std::uint64_t host = UINT64_MAX;
  std::from_chars(text.begin() + kPrefix.size(), text.end(), host);
  // Comparing with the canonical name rejects leading zeros and trailing text.
  if (host >= cluster_shape().hosts || text != name_of(host).data()) return std::nullopt;
  return host;
}

// Also accepts the loopback address that replaces a host's address in sockets (see interfaces.hpp), because
// getpeername returns that one.
std::optional<std::uint64_t> find_host_by_address(const void* ipv4) {
  std::uint32_t address = 0;
  std::memcpy(&address, ipv4, sizeof address);
  address = ntohl(address);
  if ((address >> IN_CLASSA_NSHIFT) == IN_LOOPBACKNET)
    address = (protocol::kIpv4Network & IN_CLASSA_NET) | (address & IN_CLASSA_HOST);
  // The cluster's NICs have consecutive addresses from kIpv4Network + 1 on. For a lower address, the unsigned
  // difference wraps around and gives a host that does not exist.
  const std::uint64_t host = (address - protocol::kIpv4Network - 1) / cluster_shape().nics_per_host;
  return host < cluster_shape().hosts ? std::optional(host) : std::nullopt;
}

ShortText address_text_of(std::uint64_t host) {
  const in_addr address{
      htonl(protocol::kIpv4Network + 1 + static_cast<std::uint32_t>(host * cluster_shape().nics_per_host))};
  ShortText text{};
  inet_ntop(AF_INET, &address, text.data(), text.size());
  return text;
}

// Fills in a hostent for an emulated host, as gethostbyname_r does. libc builds the entry from the numeric
// address without any query. The host's name is then put in the entry, and stored at the start of the buffer.
int make_host_entry(std::uint64_t host, hostent* entry, char* buffer, std::size_t size, hostent** result,
                    int* error) {
  *result = nullptr;
  if (size < sizeof(ShortText)) return ERANGE;
  const int status =
      VERBATIM_REAL(gethostbyname_r)(address_text_of(host).data(), entry, buffer + sizeof(ShortText),
                                     size - sizeof(ShortText), result, error);
  if (*result != nullptr)
    entry->h_name = static_cast<char*>(std::memcpy(buffer, name_of(host).data(), sizeof(ShortText)));
  return status;
}

// Like gethostbyname, this returns static storage.
hostent* make_host_entry(std::uint64_t host) {
  static hostent entry;
  alignas(void*) static std::array<char, 512> buffer;
  hostent* result = nullptr;
  make_host_entry(host, &entry, buffer.data(), buffer.size(), &result, &h_errno);
  return result;
}

}  // namespace
}  // namespace verbatim::preload

using namespace verbatim::preload;

VERBATIM_EXPORT int uname(utsname* names) {
  const int result = VERBATIM_REAL(uname)(names);
  if (result != 0) return result;
  if (const std::optional<std::uint64_t> host = current_host())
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
VERBATIM_EXPORT int __gethostname_chk(char* name, std::size_t size, std::size_t /*buffer_size*/) {
  return gethostname(name, size);
}

VERBATIM_EXPORT long gethostid() {
  const std::optional<std::uint64_t> host = current_host();
  return host ? static_cast<long>(*host + 1) : VERBATIM_REAL(gethostid)();
}

VERBATIM_EXPORT int getaddrinfo(const char* node, const char* service, const addrinfo* hints,
                                addrinfo** addresses) {
  if (const std::optional<std::uint64_t> host = find_host_by_name(node)) {
    addrinfo numeric = hints != nullptr ? *hints : addrinfo{};
    // AI_ADDRCONFIG would make the answer depend on the addresses of the real machine.
    numeric.ai_flags &= ~AI_ADDRCONFIG;
    if ((numeric.ai_flags & AI_NUMERICHOST) != 0) return EAI_NONAME;
    const int status =
        VERBATIM_REAL(getaddrinfo)(address_text_of(*host).data(), service, &numeric, addresses);
    // The name fits, because it is never longer than the numeric address that it replaces.
    if (status == 0 && (*addresses)->ai_canonname != nullptr)
      std::memcpy((*addresses)->ai_canonname, node, std::strlen(node) + 1);
    return status;
  }
  // For a link-local address such as fe80::1%NAME, libc looks the interface up without going through the
  // hooks. It also accepts an index in the place of the name, so the name is replaced here.
  const char* const scope = node != nullptr ? std::strchr(node, '%') : nullptr;
  const std::optional<verbatim::protocol::Interface> interface =
      scope != nullptr ? find_interface(std::string_view(scope + 1)) : std::nullopt;
  std::array<char, 64> node_with_index{};
  if (interface)
    std::snprintf(node_with_index.data(), node_with_index.size(), "%.*s%%%u", static_cast<int>(scope - node),
                  node, interface->index);
  return VERBATIM_REAL(getaddrinfo)(interface ? node_with_index.data() : node, service, hints, addresses);
}

VERBATIM_EXPORT int getnameinfo(const sockaddr* address, socklen_t size, char* name, socklen_t name_size,
                                char* service, socklen_t service_size, int flags) {
  const bool wants_name = name != nullptr && (flags & NI_NUMERICHOST) == 0 && address != nullptr &&
                          size >= sizeof(sockaddr_in) && address->sa_family == AF_INET;
  const std::optional<std::uint64_t> host =
      wants_name ? find_host_by_address(&reinterpret_cast<const sockaddr_in*>(address)->sin_addr)
                 : std::nullopt;
  // For an emulated host, libc only formats the numeric address, which the host's name then replaces.
  if (host) flags = (flags | NI_NUMERICHOST) & ~NI_NAMEREQD;
  const int status = VERBATIM_REAL(getnameinfo)(address, size, name, name_size, service, service_size, flags);
  if (host && status == 0) std::snprintf(name, name_size, "%s", name_of(*host).data());
  return status;
}

VERBATIM_EXPORT hostent* gethostbyname(const char* name) {
  const std::optional<std::uint64_t> host = find_host_by_name(name);
  return host ? make_host_entry(*host) : VERBATIM_REAL(gethostbyname)(name);
}

VERBATIM_EXPORT int gethostbyname_r(const char* name, hostent* entry, char* buffer, std::size_t size,
                                    hostent** result, int* error) {
  const std::optional<std::uint64_t> host = find_host_by_name(name);
  return host ? make_host_entry(*host, entry, buffer, size, result, error)
              : VERBATIM_REAL(gethostbyname_r)(name, entry, buffer, size, result, error);
}

VERBATIM_EXPORT hostent* gethostbyaddr(const void* address, socklen_t size, int family) {
  const std::optional<std::uint64_t> host =
      family == AF_INET && size == sizeof(in_addr) ? find_host_by_address(address) : std::nullopt;
  return host ? make_host_entry(*host) : VERBATIM_REAL(gethostbyaddr)(address, size, family);
}

VERBATIM_EXPORT int gethostbyaddr_r(const void* address, socklen_t length, int family, hostent* entry,
                                    char* buffer, std::size_t size, hostent** result, int* error) {
  const std::optional<std::uint64_t> host =
      family == AF_INET && length == sizeof(in_addr) ? find_host_by_address(address) : std::nullopt;
  return host ? make_host_entry(*host, entry, buffer, size, result, error)
              : VERBATIM_REAL(gethostbyaddr_r)(address, length, family, entry, buffer, size, result, error);
}
