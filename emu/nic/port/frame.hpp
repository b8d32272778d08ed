// Converts RDMA packets to and from the bytes that a capture shows: from the Ethernet header to the ICRC, or
// from InfiniBand's LRH to its VCRC. The simulation itself never needs these bytes. They are for packet
// captures, and for machines outside the simulator, such as QEMU guests, that are attached to the fabric.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "emu/fabric/packet/packet_pool.hpp"
#include "emu/nic/port/address.hpp"

namespace verbatim::nic {

using Frame = std::vector<std::uint8_t>;

// A packet without a payload buffer, such as a `model` rank's, gets a payload of zeros.
Frame encode_frame(const fabric::Packet& packet, const fabric::Groups& groups);
// A PFC frame (IEEE 802.1Qbb) for one priority.
Frame encode_pause(const Mac& source, unsigned priority, std::uint16_t quanta);
// Returns null unless the frame is well-formed RoCEv2 over IPv4, between two of the fabric's addresses, with
// a correct ICRC.
fabric::Packet* decode_frame(std::span<const std::uint8_t> frame, fabric::PacketPool& pool);

// The first bytes of a UD receive buffer: the packet's GRH or IPv6 header, or its IPv4 header in the last 20
// bytes. Software makes the address of a reply from them.
using RouteHeader = std::array<std::uint8_t, fabric::kGrhBytes>;
RouteHeader route_header_of(const fabric::Packet& datagram, const fabric::Groups& groups);

}  // namespace verbatim::nic
