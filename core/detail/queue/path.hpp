// What all QPs need in order to reach a peer. Not public.
#pragma once

#include "core/detail/devices/context.hpp"
#include "core/queue.hpp"

namespace gdaki::detail {

inline constexpr std::uint8_t kRnrAfter10Us = 1;

bool is_ipv4(const std::array<std::uint8_t, 16>& gid);
Endpoint endpoint_of(const Context& context, std::uint32_t qp);
// Throws if the two cannot be connected so.
void check_connectable(const Endpoint& own, const Endpoint& peer, const ConnectOptions& options);
ibv_ah_attr path_to(const Context& context, const std::array<std::uint8_t, 16>& gid, std::uint16_t lid,
                    std::uint8_t dscp);

}  // namespace gdaki::detail
