// The links, addresses and routes of the emulated NICs' interfaces: see rtnetlink(7).
#include <net/if_arp.h>

#include "emu/preload/interfaces.hpp"
#include "emu/preload/netlink.hpp"

namespace verbatim::preload::netlink {
namespace {

using protocol::Interface;

constexpr std::uint8_t kLinkLocalPrefixLength = 64;

bool includes(unsigned asked, unsigned family) { return asked == AF_UNSPEC || asked == family; }

void add_link(Answer& answer, const Interface& interface) {
  constexpr unsigned kLowerUp = 1U << 16;
  constexpr std::uint8_t kOperationalDown = 2;
  constexpr std::uint8_t kOperationalUp = 6;
  answer.message(RTM_NEWLINK)
      .add(ifinfomsg{AF_UNSPEC, 0, ARPHRD_ETHER, static_cast<int>(interface.index),
                     flags_of(interface) | (interface.running ? kLowerUp : 0), 0})
      .attribute(IFLA_IFNAME, interface.name)
      .attribute(IFLA_MTU, interface.mtu)
      .attribute(IFLA_TXQLEN, 1000U)
      .attribute(IFLA_OPERSTATE, interface.running ? kOperationalUp : kOperationalDown)
      .attribute(IFLA_ADDRESS, interface.mac);
}

void add_addresses(Answer& answer, const Interface& interface, unsigned family) {
  if (interface.has_ipv4 && includes(family, AF_INET)) {
    answer.message(RTM_NEWADDR)
        .add(ifaddrmsg{AF_INET, protocol::kIpv4PrefixLength, IFA_F_PERMANENT, RT_SCOPE_UNIVERSE,
                       interface.index})
        .attribute(IFA_ADDRESS, interface.ipv4)
        .attribute(IFA_LOCAL, interface.ipv4)
        .attribute(IFA_LABEL, interface.name);
  }
  if (includes(family, AF_INET6)) {
    answer.message(RTM_NEWADDR)
        .add(ifaddrmsg{AF_INET6, kLinkLocalPrefixLength, IFA_F_PERMANENT, RT_SCOPE_LINK, interface.index})
        .attribute(IFA_ADDRESS, interface.ipv6);
  }
}

template <class Address>
Answer& add_route(Answer& answer, const Interface& interface, const Address& destination,
                  std::uint8_t length) {
  const std::uint8_t family = sizeof destination == sizeof(in_addr) ? AF_INET : AF_INET6;
  return answer.message(RTM_NEWROUTE)
      .add(rtmsg{family, length, 0, 0, RT_TABLE_MAIN, RTPROT_KERNEL, RT_SCOPE_LINK, RTN_UNICAST, 0})
      .attribute(RTA_TABLE, std::uint32_t{RT_TABLE_MAIN})
      .attribute(RTA_DST, destination)
      .attribute(RTA_OIF, interface.index);
}

// All hosts are on one subnet, which each NIC reaches directly.
void add_routes(Answer& answer, const Interface& interface, unsigned family) {
  if (interface.has_ipv4 && includes(family, AF_INET))
    add_route(answer, interface, htonl(protocol::kIpv4Network), protocol::kIpv4PrefixLength)
        .attribute(RTA_PREFSRC, interface.ipv4);
  if (includes(family, AF_INET6))
    add_route(answer, interface, std::array<std::uint8_t, 16>{0xfe, 0x80}, kLinkLocalPrefixLength);
}

std::optional<Interface> with_index(std::uint32_t index) {
  return find_interface(index - protocol::kFirstInterface);
}

// Requests about links and addresses have the index in the same place.
std::optional<Interface> subject_of(const Request& request) {
  if (request.header.nlmsg_type == RTM_GETROUTE)
    return with_index(peek<std::uint32_t>(request.attribute(sizeof(rtmsg), RTA_OIF)));
  const auto index = peek<std::uint32_t>(request.body, offsetof(ifinfomsg, ifi_index));
  if (index != 0 || request.header.nlmsg_type != RTM_GETLINK) return with_index(index);
  const Bytes name = request.attribute(sizeof(ifinfomsg), IFLA_IFNAME);
  const auto* const text = reinterpret_cast<const char*>(name.data());
  return name.empty() ? std::nullopt : find_interface(std::string_view(text, strnlen(text, name.size())));
}

// As `ip route get` asks.
void answer_one_route(const Request& request, std::optional<Interface> interface, Answer& answer) {
  const Bytes destination = request.attribute(sizeof(rtmsg), RTA_DST);
  if (destination.size() != sizeof(in_addr) || !is_on_fabric(peek<in_addr_t>(destination))) return;
  if (!interface) interface = find_interface(0);
  if (!interface || !interface->has_ipv4) return;
  add_route(answer, *interface, peek<in_addr_t>(destination), 32).attribute(RTA_PREFSRC, interface->ipv4);
  answer.complete = true;
}

}  // namespace

void answer_routing(const Request& request, Answer& answer) {
  const unsigned type = request.header.nlmsg_type;
  const auto family = peek<std::uint8_t>(request.body);
  const std::optional<Interface> subject = subject_of(request);
  if (type == RTM_GETROUTE && !request.dumps()) return answer_one_route(request, subject, answer);
  if (subject ? type != RTM_GETLINK && !request.dumps() : !request.dumps() || family == AF_BRIDGE) return;
  answer.complete = subject.has_value();
  for (std::uint32_t nic = 0; const std::optional<Interface> interface = find_interface(nic); ++nic) {
    if (subject && subject->index != interface->index) continue;
    if (type == RTM_GETLINK) add_link(answer, *interface);
    if (type == RTM_GETADDR) add_addresses(answer, *interface, family);
    if (type == RTM_GETROUTE) add_routes(answer, *interface, family);
  }
}

}  // namespace verbatim::preload::netlink
