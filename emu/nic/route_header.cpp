#include "emu/nic/route_header.hpp"

#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>

#include <bit>
#include <cstring>
#include <numeric>

#include "emu/nic/address.hpp"

namespace verbatim::nic {

RouteHeader route_header_of(const fabric::Packet& datagram) {
  constexpr std::uint32_t kEthernet = 14 + 4;
  constexpr std::uint8_t kBaseTransportHeader = 0x1b;
  const fabric::Datagram& fields = datagram.datagram;
  const Gid source = gid_of(datagram.route.source, fields.gid_index);
  const Gid destination = gid_of(datagram.route.destination, fields.gid_index);
  const auto length = static_cast<std::uint16_t>(datagram.frame_bytes() - kEthernet);
  if (datagram.route.framing != fabric::Framing::kRoceV2Ipv4) {
    ip6_hdr header{};
    header.ip6_flow = htonl(6U << 28 | std::uint32_t{fields.traffic_class} << 20);
    header.ip6_plen = htons(length - sizeof header);
    header.ip6_nxt =
        datagram.route.framing == fabric::Framing::kRoceV1 ? kBaseTransportHeader : std::uint8_t{IPPROTO_UDP};
    header.ip6_hlim = fields.hop_limit;
    header.ip6_src = std::bit_cast<in6_addr>(source);
    header.ip6_dst = std::bit_cast<in6_addr>(destination);
    return std::bit_cast<RouteHeader>(header);
  }
  iphdr header{};
  header.version = 4;
  header.ihl = sizeof header / 4;
  header.tos = fields.traffic_class;
  header.tot_len = htons(length);
  header.frag_off = htons(IP_DF);
  header.ttl = fields.hop_limit;
  header.protocol = IPPROTO_UDP;
  std::memcpy(&header.saddr, &source[12], sizeof header.saddr);
  std::memcpy(&header.daddr, &destination[12], sizeof header.daddr);
  // libibverbs tells the two kinds apart by this sum.
  const auto words = std::bit_cast<std::array<std::uint16_t, sizeof header / 2>>(header);
  header.check =
      static_cast<std::uint16_t>(~(1 + (std::accumulate(words.begin(), words.end(), 0U) - 1) % 0xffff));
  RouteHeader bytes{};
  std::memcpy(&bytes[bytes.size() - sizeof header], &header, sizeof header);
  return bytes;
}

}  // namespace verbatim::nic
