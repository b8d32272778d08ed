// The headers below the transport: where a packet goes, and how it is framed on the way.
#pragma once

#include <cstdint>

namespace verbatim::fabric {

// The address of an endpoint of the fabric. A machine with several NICs has one HostId for each. As a
// destination, a HostId can also name a multicast group.
using HostId = std::uint32_t;
inline constexpr HostId kNoHost = UINT32_MAX;
// Destinations from this number on are multicast groups.
inline constexpr HostId kFirstGroup = 1U << 31;
constexpr bool is_group(HostId destination) { return destination >= kFirstGroup && destination != kNoHost; }

// Ethernet's priorities, and the virtual lanes of other links. A set of them is a mask with one bit for each.
inline constexpr unsigned kPriorities = 8;
inline constexpr std::uint8_t kAllPriorities = 0xff;
constexpr unsigned priority_bit(unsigned priority) { return 1U << priority; }
constexpr bool has_priority(unsigned priorities, unsigned priority) {
  return (priorities >> priority & 1U) != 0;
}

// What a NIC's port reports to software.
enum class LinkLayer : std::uint8_t { kEthernet, kInfiniBand };

enum class Framing : std::uint8_t {
  kRoceV1,
  kRoceV2Ipv4,
  kRoceV2Ipv6,
  kInfiniBand,
  kInfiniBandGlobal,  // with a GRH
  kNvlink,            // between the GPUs of one host
  kCell,              // between the switches of a scheduled fabric
};
constexpr bool is_ethernet(Framing framing) { return framing <= Framing::kRoceV2Ipv6; }
constexpr bool is_infiniband(Framing framing) {
  return framing == Framing::kInfiniBand || framing == Framing::kInfiniBandGlobal;
}
constexpr bool has_ip(Framing framing) {
  return framing == Framing::kRoceV2Ipv4 || framing == Framing::kRoceV2Ipv6;
}

// These bytes around a frame take time on the wire, but no room in a buffer.
inline constexpr std::uint32_t kPreambleAndGap = 20;  // on Ethernet
inline constexpr std::uint32_t kDelimiterBytes = 2;   // on InfiniBand, and assumed for the other links
inline constexpr std::uint32_t kMinEthernetWireBytes = 64 + kPreambleAndGap;

// NVLink moves flits of 16 bytes. A packet has a header flit, an address flit unless it is a response, and up
// to 16 flits of data (Foley and Danskin, IEEE Micro 37(2), 2017).
inline constexpr std::uint32_t kFlitBytes = 16;
inline constexpr std::uint32_t kNvlinkMtu = 16 * kFlitBytes;
constexpr std::uint32_t nvlink_response_bytes(std::uint32_t data_bytes) {
  return kFlitBytes * (1 + (data_bytes + kFlitBytes - 1) / kFlitBytes);
}
constexpr std::uint32_t nvlink_request_bytes(std::uint32_t data_bytes) {
  return kFlitBytes + nvlink_response_bytes(data_bytes);
}

// These fields are the same for all the packets of a connection.
struct Route {
  HostId source = kNoHost;
  HostId destination = kNoHost;
  std::uint16_t udp_source_port = 0;
  Framing framing = Framing::kRoceV2Ipv4;
  std::uint8_t priority = 0;  // on InfiniBand, the virtual lane
  std::uint8_t traffic_class = 0;
  std::uint8_t hop_limit = 0;
  std::uint8_t service_level = 0;
  bool is_ipv4 : 1 = true;          // otherwise the addresses are link-local IPv6 ones
  bool is_reorderable : 1 = false;  // the receiver takes packets in any order, so switches may spread them
  bool in_flits : 1 = false;        // RDMA over an NVLink fabric: sizes are NVLink's, whatever the framing
};

// The egress port that a connection's packets take at each of the next switches. It lets switches skip the
// route lookup, and is valid until `Context::route_epoch` changes, which it does whenever a route may have
// changed.
struct CachedPath {
  static constexpr unsigned kBitsPerHop = 8;

  // One byte for each switch, the nearest in the lowest. Each is a port index plus 1, or 0 for unknown.
  std::uint64_t ports = 0;
  std::uint32_t route_epoch = 0;  // no fabric is ever in epoch 0
};

}  // namespace verbatim::fabric
