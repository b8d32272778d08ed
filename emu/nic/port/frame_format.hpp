// What the frame encoder and the frame decoder share. The layouts are those of the InfiniBand specification,
// volume 1, chapters 7 to 9 and annexes A16 and A17.
#pragma once

#include <cstdint>
#include <span>

#include "emu/fabric/packet/opcode.hpp"

namespace verbatim::nic::frame_format {

using Bytes = std::span<const std::uint8_t>;

inline constexpr std::uint16_t kIpv4EtherType = 0x0800;
inline constexpr std::uint8_t kIpv4VersionAndLength = 0x45;
inline constexpr std::uint8_t kUdpProtocol = 17;
inline constexpr std::uint8_t kEcnCapable = 0b10;
inline constexpr std::uint8_t kEcnCongestionExperienced = 0b11;

// In the BTH.
inline constexpr unsigned kServiceShift = 5;          // in byte 0
inline constexpr std::uint8_t kSolicitedBit = 0x80;   // in byte 1
inline constexpr unsigned kPadCountShift = 4;         // in byte 1
inline constexpr std::uint8_t kAckRequestBit = 0x80;  // in byte 8

// Whether the packet has a RETH, which an AtomicETH is not.
constexpr bool has_reth(const fabric::OpcodeTraits& opcode) {
  return opcode.is_first &&
         (opcode.operation == fabric::Operation::kWrite || opcode.operation == fabric::Operation::kRead);
}
constexpr bool has_aeth(const fabric::OpcodeTraits& opcode) {
  return opcode.is_response() && opcode.extension_bytes > 0;
}

// The ICRC, as a number to be written big-endian like the other fields. `packet` runs from the end of the
// link header to the last pad byte.
std::uint32_t invariant_crc(fabric::Framing framing, Bytes link_header, Bytes packet);

}  // namespace verbatim::nic::frame_format
