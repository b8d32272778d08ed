#pragma once

#include <array>
#include <cstdint>

#include "emu/fabric/packet.hpp"

namespace verbatim::nic {

// What a datagram's receive starts with: its GRH or IPv6 header, or its IPv4 header in the last 20 bytes.
// A reply's address is made from it.
using RouteHeader = std::array<std::uint8_t, 40>;
RouteHeader route_header_of(const fabric::Packet& datagram);

}  // namespace verbatim::nic
