// Answers NETLINK_ROUTE requests about the links, addresses and routes of the emulated NICs' interfaces. See
// rtnetlink(7). A response that is marked complete replaces Linux's answer; any other is delivered before it.
// A dump is a request for all objects of one kind.
#include <net/if_arp.h>

#include "emu/preload/network/interfaces.hpp"
#include "emu/preload/network/netlink.hpp"

namespace verbatim::preload::netlink {
namespace {

using protocol::Interface;

constexpr std::uint8_t kLinkLocalPrefixLength = 64;

bool matches_family(unsigned requested, unsigned family) {
  return requested == AF_UNSPEC || requested == family;
}

void add_link(Response& response, const Interface& interface) {
  // These are from <linux/if.h>, which conflicts with libc's headers.
  constexpr unsigned kLowerUp = 1U << 16;       // IFF_LOWER_UP
  constexpr std::uint8_t kOperationalDown = 2;  // IF_OPER_DOWN
  constexpr std::uint8_t kOperationalUp = 6;    // IF_OPER_UP
  constexpr unsigned kDefaultTxQueueLength = 1000;
  ifinfomsg link{};
  link.ifi_type = ARPHRD_ETHER;
  link.ifi_index = static_cast<int>(interface.index);
  link.ifi_flags = flags_of(interface) | (interface.is_running ? kLowerUp : 0);
  response.begin_message(RTM_NEWLINK)
      .add(link)
      .add_attribute(IFLA_IFNAME, interface.name)
      .add_attribute(IFLA_MTU, interface.mtu)
      .add_attribute(IFLA_TXQLEN, kDefaultTxQueueLength)
      .add_attribute(IFLA_OPERSTATE, interface.is_running ? kOperationalUp : kOperationalDown)
      .add_attribute(IFLA_ADDRESS, interface.mac);
}

void add_addresses(Response& response, const Interface& interface, unsigned family) {
  if (interface.has_ipv4 && matches_family(family, AF_INET)) {
    response.begin_message(RTM_NEWADDR)
        .add(ifaddrmsg{AF_INET, protocol::kIpv4PrefixLength, IFA_F_PERMANENT, RT_SCOPE_UNIVERSE,
                       interface.index})
        .add_attribute(IFA_ADDRESS, interface.ipv4)
        .add_attribute(IFA_LOCAL, interface.ipv4)
        .add_attribute(IFA_LABEL, interface.name);
  }
  if (matches_family(family, AF_INET6)) {
    response.begin_message(RTM_NEWADDR)
        .add(ifaddrmsg{AF_INET6, kLinkLocalPrefixLength, IFA_F_PERMANENT, RT_SCOPE_LINK, interface.index})
        .add_attribute(IFA_ADDRESS, interface.ipv6);
  }
}

template <class Address>
Response& add_route(Response& response, const Interface& interface, const Address& destination,
                    std::uint8_t prefix_length) {
  rtmsg route{};
  route.rtm_family = sizeof destination == sizeof(in_addr) ? AF_INET : AF_INET6;
  route.rtm_dst_len = prefix_length;
  route.rtm_table = RT_TABLE_MAIN;
  route.rtm_protocol = RTPROT_KERNEL;
  route.rtm_scope = RT_SCOPE_LINK;
  route.rtm_type = RTN_UNICAST;
  return response.begin_message(RTM_NEWROUTE)
      .add(route)
      .add_attribute(RTA_TABLE, std::uint32_t{RT_TABLE_MAIN})
      .add_attribute(RTA_DST, destination)
      .add_attribute(RTA_OIF, interface.index);
}

// All hosts are on one subnet, which each NIC reaches directly.
void add_routes(Response& response, const Interface& interface, unsigned family) {
  if (interface.has_ipv4 && matches_family(family, AF_INET))
    add_route(response, interface, htonl(protocol::kIpv4Network), protocol::kIpv4PrefixLength)
        .add_attribute(RTA_PREFSRC, interface.ipv4);
  if (matches_family(family, AF_INET6))
    add_route(response, interface, std::array<std::uint8_t, 16>{0xfe, 0x80}, kLinkLocalPrefixLength);
}

// For 0 or the index of a real interface, the unsigned difference wraps around and names no NIC.
std::optional<Interface> find_interface_by_index(std::uint32_t index) {
  return find_interface(index - protocol::kFirstInterfaceIndex);
}

// Returns the emulated interface to which a request is limited, if it names one.
std::optional<Interface> find_named_interface(const Request& request) {
  if (request.header.nlmsg_type == RTM_GETROUTE)
    return find_interface_by_index(read_at<std::uint32_t>(request.attribute(sizeof(rtmsg), RTA_OIF)));
  // ifinfomsg and ifaddrmsg have the interface index at the same offset.
  const auto index = read_at<std::uint32_t>(request.body, offsetof(ifinfomsg, ifi_index));
  if (index != 0 || request.header.nlmsg_type != RTM_GETLINK) return find_interface_by_index(index);
  const Bytes name = request.attribute(sizeof(ifinfomsg), IFLA_IFNAME);
  const auto* const text = reinterpret_cast<const char*>(name.data());
  return name.empty() ? std::nullopt : find_interface(std::string_view(text, strnlen(text, name.size())));
}

// Answers a request for the route to one address, as from `ip route get`.
void answer_route_look_up(const Request& request, std::optional<Interface> interface, Response& response) {
  const Bytes destination = request.attribute(sizeof(rtmsg), RTA_DST);
  if (destination.size() != sizeof(in_addr) || !is_on_fabric(read_at<in_addr_t>(destination))) return;
  if (!interface) interface = find_interface(0);
  if (!interface || !interface->has_ipv4) return;
  add_route(response, *interface, read_at<in_addr_t>(destination), /*prefix_length=*/32)
      .add_attribute(RTA_PREFSRC, interface->ipv4);
  response.is_complete = true;
}

}  // namespace

void answer_route_request(const Request& request, Response& response) {
  const unsigned type = request.header.nlmsg_type;
  const auto family = read_at<std::uint8_t>(request.body);
  const std::optional<Interface> named = find_named_interface(request);
  if (type == RTM_GETROUTE && !request.is_dump()) return answer_route_look_up(request, named, response);
  // A request that is no dump is answered only if it asks for the link of an emulated interface.
  if (!request.is_dump() && !(named && type == RTM_GETLINK)) return;
  // The emulated interfaces are in no bridge.
  if (!named && family == AF_BRIDGE) return;
  response.is_complete = named.has_value();
  for (std::uint32_t nic = 0; const std::optional<Interface> interface = find_interface(nic); ++nic) {
    if (named && named->index != interface->index) continue;
    if (type == RTM_GETLINK) add_link(response, *interface);
    if (type == RTM_GETADDR) add_addresses(response, *interface, family);
    if (type == RTM_GETROUTE) add_routes(response, *interface, family);
  }
}

}  // namespace verbatim::preload::netlink
