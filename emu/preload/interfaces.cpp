// Shows each emulated NIC's network interface to the C library's callers. It carries RDMA alone: a socket
// that is given an emulated host's address gets one on the real loopback instead, 127.18.0.1 for 198.18.0.1.
#include "emu/preload/interfaces.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#include <cstdlib>
#include <cstring>

#include "emu/preload/channel.hpp"
#include "emu/preload/real.hpp"

namespace verbatim::preload {
namespace {

using protocol::Interface;

constexpr std::uint32_t kMask = ~0U << (32 - protocol::kIpv4PrefixLength);

sockaddr_in ipv4_address(in_addr_t address) { return {AF_INET, 0, {address}, {}}; }

// One that follows the C library's own. Its `ifa_data` points to itself.
struct Entry {
  ifaddrs entry;
  Interface interface;
  sockaddr_in address;
  sockaddr_in mask;
};
constexpr std::size_t kMostInterfaces = 16;

bool is_ours(const ifaddrs& entry) { return entry.ifa_data == &entry; }

}  // namespace

std::optional<Interface> find_interface(std::uint32_t nic) {
  Interface interface {};
  if (directory() == nullptr || nic >= kMostInterfaces ||
      call(request(Call::kInterface, nic, &interface)).status != 0)
    return std::nullopt;
  return interface;
}

std::optional<Interface> find_interface(std::string_view name) {
  if (!name.starts_with("enp") && !name.starts_with("ibp")) return std::nullopt;
  for (std::uint32_t nic = 0;; ++nic) {
    const std::optional<Interface> interface = find_interface(nic);
    if (!interface || name == interface->name.data()) return interface;
  }
}

bool is_on_fabric(in_addr_t address) { return (ntohl(address) & kMask) == protocol::kIpv4Network; }

unsigned flags_of(const Interface& interface) {
  return IFF_UP | IFF_BROADCAST | IFF_MULTICAST | (interface.running ? IFF_RUNNING : 0);
}

bool answer_interface_ioctl(unsigned long command, void* argument) {
  if (command < SIOCGIFFLAGS || command > SIOCGIFINDEX) return false;
  ifreq& question = *static_cast<ifreq*>(argument);
  const std::optional<Interface> interface =
      find_interface(std::string_view(question.ifr_name, strnlen(question.ifr_name, IFNAMSIZ)));
  if (!interface) return false;
  switch (command) {
    case SIOCGIFFLAGS: question.ifr_flags = static_cast<short>(flags_of(*interface)); return true;
    case SIOCGIFINDEX: question.ifr_ifindex = static_cast<int>(interface->index); return true;
    case SIOCGIFMTU: question.ifr_mtu = static_cast<int>(interface->mtu); return true;
    case SIOCGIFADDR:
      question.ifr_addr = std::bit_cast<sockaddr>(ipv4_address(std::bit_cast<in_addr_t>(interface->ipv4)));
      return interface->has_ipv4;
    case SIOCGIFNETMASK:
      question.ifr_netmask = std::bit_cast<sockaddr>(ipv4_address(htonl(kMask)));
      return true;
    case SIOCGIFHWADDR:
      question.ifr_hwaddr.sa_family = ARPHRD_ETHER;
      std::memcpy(question.ifr_hwaddr.sa_data, interface->mac.data(), interface->mac.size());
      return true;
    default: return false;
  }
}

const sockaddr* on_loopback(const sockaddr* address, socklen_t size, AddressRoom& room) {
  if (address == nullptr || size < sizeof(sockaddr_in)) return address;
  std::memcpy(&room, address, std::min<std::size_t>(size, sizeof room));
  sockaddr_in6& copy = room.ipv6;
  const bool mapped = copy.sin6_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&copy.sin6_addr);
  // An IPv4 address lies where an IPv6 one has its flow information.
  std::uint32_t& ipv4 = mapped ? copy.sin6_addr.s6_addr32[3] : copy.sin6_flowinfo;
  if ((copy.sin6_family != AF_INET && !mapped) || !is_on_fabric(ipv4) || directory() == nullptr)
    return address;
  ipv4 = htonl(IN_LOOPBACKNET << 24 | (ntohl(ipv4) & 0xffffff));
  return reinterpret_cast<const sockaddr*>(&room);
}

}  // namespace verbatim::preload

using namespace verbatim::preload;

VERBATIM_EXPORT unsigned if_nametoindex(const char* name) {
  const std::optional<Interface> interface = find_interface(std::string_view(name));
  return interface ? interface->index : VERBATIM_REAL(if_nametoindex)(name);
}

VERBATIM_EXPORT char* if_indextoname(unsigned index, char* name) {
  const std::optional<Interface> interface = find_interface(index - verbatim::protocol::kFirstInterface);
  return interface ? static_cast<char*>(std::memcpy(name, interface->name.data(), IF_NAMESIZE))
                   : VERBATIM_REAL(if_indextoname)(index, name);
}

VERBATIM_EXPORT int getifaddrs(ifaddrs** list) {
  if (VERBATIM_REAL(getifaddrs)(list) != 0) return -1;
  ifaddrs** tail = list;
  while (*tail != nullptr) tail = &(*tail)->ifa_next;
  for (std::uint32_t nic = 0; const std::optional<Interface> interface = find_interface(nic); ++nic) {
    auto* const added = interface->has_ipv4 ? static_cast<Entry*>(std::calloc(1, sizeof(Entry))) : nullptr;
    if (added == nullptr) continue;
    *added = {{nullptr,
               added->interface.name.data(),
               flags_of(*interface),
               reinterpret_cast<sockaddr*>(&added->address),
               reinterpret_cast<sockaddr*>(&added->mask),
               {},
               added},
              *interface,
              ipv4_address(std::bit_cast<in_addr_t>(interface->ipv4)),
              ipv4_address(htonl(kMask))};
    *tail = &added->entry;
    tail = &added->entry.ifa_next;
  }
  return 0;
}

VERBATIM_EXPORT void freeifaddrs(ifaddrs* list) {
  ifaddrs** link = &list;
  while (*link != nullptr && !is_ours(**link)) link = &(*link)->ifa_next;
  while (ifaddrs* const entry = *link) {
    *link = entry->ifa_next;
    if (is_ours(*entry)) std::free(entry);
  }
  VERBATIM_REAL(freeifaddrs)(list);
}

VERBATIM_EXPORT int bind(int socket, const sockaddr* address, socklen_t size) {
  AddressRoom room{};
  return VERBATIM_REAL(bind)(socket, on_loopback(address, size, room), size);
}

VERBATIM_EXPORT int connect(int socket, const sockaddr* address, socklen_t size) {
  AddressRoom room{};
  return VERBATIM_REAL(connect)(socket, on_loopback(address, size, room), size);
}
