// Packets as the bytes that a capture shows: from the Ethernet header to the ICRC, or from InfiniBand's LRH
// to its VCRC.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "emu/fabric/routing/groups.hpp"
#include "emu/nic/port/address.hpp"

namespace verbatim::nic {

using Frame = std::vector<std::uint8_t>;

// A payload that has only a size is shown as zeros.
Frame encode_frame(const fabric::Packet& packet, const fabric::Groups& groups);
// IEEE 802.1Qbb, with the longest pause or with none.
Frame encode_pause(const Mac& source, unsigned priority, std::uint16_t quanta);
// Null unless it is RoCEv2 over IPv4 between two of the fabric's addresses, well formed, with the right ICRC.
fabric::Packet* decode_frame(std::span<const std::uint8_t> frame, fabric::PacketPool& pool);

// What a datagram's receive starts with: its GRH or IPv6 header, or its IPv4 header in the last 20 bytes.
// A reply's address is made from it.
using RouteHeader = std::array<std::uint8_t, 40>;
RouteHeader route_header_of(const fabric::Packet& datagram, const fabric::Groups& groups);

}  // namespace verbatim::nic
