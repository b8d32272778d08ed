// Hooks the libc functions that list network interfaces, so that they include the emulated NICs, and the
// functions that give a socket its address. Those replace an emulated host's address with a loopback one:
// 127.18.0.1 for 198.18.0.1.
#include "emu/preload/network/interfaces.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#include <cstdlib>
#include <cstring>

#include "emu/preload/channel.hpp"
#include "emu/preload/environment.hpp"
#include "emu/preload/real.hpp"

namespace verbatim::preload {
namespace {

using protocol::Interface;

constexpr std::uint32_t kNetmask = ~0U << (32 - protocol::kIpv4PrefixLength);

sockaddr_in ipv4_address(in_addr_t address) {
  return {.sin_family = AF_INET, .sin_port = 0, .sin_addr = {address}, .sin_zero = {}};
}

// An entry that getifaddrs appends to libc's list, with the storage for its pointers. Its `ifa_data` points
// to the entry itself, which is how freeifaddrs recognizes it.
struct EmulatedEntry {
  ifaddrs entry;
  Interface interface;
  sockaddr_in address;
  sockaddr_in netmask;
};
constexpr std::size_t kMaxInterfaces = 16;  // The most NICs that a host can have.

bool is_emulated(const ifaddrs& entry) { return entry.ifa_data == &entry; }

}  // namespace

std::optional<Interface> find_interface(std::uint32_t nic) {
  Interface interface {};
  if (!is_under_simulator() || nic >= kMaxInterfaces ||
      call_simulator(make_request(Call::kGetInterface, nic, &interface)).status != 0)
    return std::nullopt;
  return interface;
}

std::optional<Interface> find_interface(std::string_view name) {
  // Every emulated interface has one of these prefixes, so other names need no call to the simulator.
  if (!name.starts_with("enp") && !name.starts_with("ibp")) return std::nullopt;
  for (std::uint32_t nic = 0;; ++nic) {
    const std::optional<Interface> interface = find_interface(nic);
    if (!interface || name == interface->name.data()) return interface;
  }
}

bool is_on_fabric(in_addr_t address) { return (ntohl(address) & kNetmask) == protocol::kIpv4Network; }

unsigned flags_of(const Interface& interface) {
  return IFF_UP | IFF_BROADCAST | IFF_MULTICAST | (interface.is_running ? IFF_RUNNING : 0);
}

bool answer_interface_ioctl(unsigned long command, void* argument) {
  // All the commands that are answered below lie in this range.
  if (command < SIOCGIFFLAGS || command > SIOCGIFINDEX) return false;
  ifreq& query = *static_cast<ifreq*>(argument);
  const std::optional<Interface> interface =
      find_interface(std::string_view(query.ifr_name, strnlen(query.ifr_name, IFNAMSIZ)));
  if (!interface) return false;
  switch (command) {
    case SIOCGIFFLAGS: query.ifr_flags = static_cast<short>(flags_of(*interface)); return true;
    case SIOCGIFINDEX: query.ifr_ifindex = static_cast<int>(interface->index); return true;
    case SIOCGIFMTU: query.ifr_mtu = static_cast<int>(interface->mtu); return true;
    case SIOCGIFADDR:
      query.ifr_addr = std::bit_cast<sockaddr>(ipv4_address(std::bit_cast<in_addr_t>(interface->ipv4)));
      return interface->has_ipv4;
    case SIOCGIFNETMASK:
      query.ifr_netmask = std::bit_cast<sockaddr>(ipv4_address(htonl(kNetmask)));
      return true;
    case SIOCGIFHWADDR:
      query.ifr_hwaddr.sa_family = ARPHRD_ETHER;
      std::memcpy(query.ifr_hwaddr.sa_data, interface->mac.data(), interface->mac.size());
      return true;
    default: return false;
  }
}

const sockaddr* map_to_loopback(const sockaddr* address, socklen_t size, AddressStorage& storage) {
  if (address == nullptr || size < sizeof(sockaddr_in)) return address;
  std::memcpy(&storage, address, std::min<std::size_t>(size, sizeof storage));
  const sa_family_t family = storage.any.ss_family;
  const bool is_ipv4_in_ipv6 = family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&storage.ipv6.sin6_addr);
  if (family != AF_INET && !is_ipv4_in_ipv6) return address;
  in_addr_t& ipv4 = is_ipv4_in_ipv6 ? storage.ipv6.sin6_addr.s6_addr32[3] : storage.ipv4.sin_addr.s_addr;
  if (!is_on_fabric(ipv4) || !is_under_simulator()) return address;
  ipv4 = htonl(IN_LOOPBACKNET << IN_CLASSA_NSHIFT | (ntohl(ipv4) & IN_CLASSA_HOST));
  return reinterpret_cast<const sockaddr*>(&storage);
}

}  // namespace verbatim::preload

using namespace verbatim::preload;

VERBATIM_EXPORT unsigned if_nametoindex(const char* name) {
  const std::optional<Interface> interface = find_interface(std::string_view(name));
  return interface ? interface->index : VERBATIM_REAL(if_nametoindex)(name);
}

VERBATIM_EXPORT char* if_indextoname(unsigned index, char* name) {
  // For the index of a real interface, the unsigned difference wraps around and names no NIC.
  const std::optional<Interface> interface = find_interface(index - verbatim::protocol::kFirstInterfaceIndex);
  return interface ? static_cast<char*>(std::memcpy(name, interface->name.data(), IF_NAMESIZE))
                   : VERBATIM_REAL(if_indextoname)(index, name);
}

VERBATIM_EXPORT int getifaddrs(ifaddrs** list) {
  if (VERBATIM_REAL(getifaddrs)(list) != 0) return -1;
  ifaddrs** tail = list;
  while (*tail != nullptr) tail = &(*tail)->ifa_next;
  for (std::uint32_t nic = 0; const std::optional<Interface> interface = find_interface(nic); ++nic) {
    if (!interface->has_ipv4) continue;
    auto* const added = static_cast<EmulatedEntry*>(std::calloc(1, sizeof(EmulatedEntry)));
    if (added == nullptr) continue;
    added->interface = *interface;
    added->address = ipv4_address(std::bit_cast<in_addr_t>(interface->ipv4));
    added->netmask = ipv4_address(htonl(kNetmask));
    added->entry.ifa_name = added->interface.name.data();
    added->entry.ifa_flags = flags_of(*interface);
    added->entry.ifa_addr = reinterpret_cast<sockaddr*>(&added->address);
    added->entry.ifa_netmask = reinterpret_cast<sockaddr*>(&added->netmask);
    added->entry.ifa_data = added;
    *tail = &added->entry;
    tail = &added->entry.ifa_next;
  }
  return 0;
}

// Cuts the list at the first emulated entry and frees the emulated entries. libc then frees its own.
VERBATIM_EXPORT void freeifaddrs(ifaddrs* list) {
  ifaddrs** link = &list;
  while (*link != nullptr && !is_emulated(**link)) link = &(*link)->ifa_next;
  while (ifaddrs* const entry = *link) {
    *link = entry->ifa_next;
    if (is_emulated(*entry)) std::free(entry);
  }
  VERBATIM_REAL(freeifaddrs)(list);
}

VERBATIM_EXPORT int bind(int socket, const sockaddr* address, socklen_t size) {
  AddressStorage storage{};
  return VERBATIM_REAL(bind)(socket, map_to_loopback(address, size, storage), size);
}

VERBATIM_EXPORT int connect(int socket, const sockaddr* address, socklen_t size) {
  AddressStorage storage{};
  return VERBATIM_REAL(connect)(socket, map_to_loopback(address, size, storage), size);
}
