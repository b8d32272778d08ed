// Addresses and path settings, as every kind of QP needs them to reach a peer.
#pragma once

#include <bit>

#include "core/detail/devices/context.hpp"
#include "core/queue.hpp"

namespace gdaki::detail {

// The code of the shortest RNR NAK timer, 0.01 ms.
inline constexpr std::uint8_t kRnrTimer10Us = 1;
inline constexpr std::uint8_t kMaxHopLimit = 255;

// The DSCP is the top 6 bits of the IP traffic class.
constexpr std::uint8_t traffic_class_of(std::uint8_t dscp) { return static_cast<std::uint8_t>(dscp << 2); }
// The service level is the top 3 bits of the DSCP.
constexpr std::uint8_t service_level_of(std::uint8_t dscp) { return dscp >> 3; }

// Returns the value of an ibv_mtu. The mlx5 firmware uses the same encoding.
constexpr std::uint32_t encode_mtu(std::uint32_t bytes) {
  return static_cast<std::uint32_t>(std::countr_zero(bytes / kMtuUnitBytes));
}

// Whether a GID is an IPv4-mapped address.
bool is_ipv4(const Gid& gid);
Endpoint make_endpoint(const DeviceContext& context, std::uint32_t qp_number);
// Throws if an option is out of range, or if the two ports cannot communicate.
void check_connectable(const Endpoint& local, const Endpoint& peer, const ConnectOptions& options);
// Returns the attributes of a global route to a destination.
ibv_ah_attr make_ah_attr(const DeviceContext& context, const Gid& gid, std::uint16_t lid, std::uint8_t dscp);

}  // namespace gdaki::detail
