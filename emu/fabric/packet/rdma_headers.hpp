// The body of a RoCE or InfiniBand packet: the base transport header (BTH) and the extended headers behind
// it. See the InfiniBand Architecture Specification, volume 1, sections 9.2 and 9.3.
#pragma once

#include <cstdint>
#include <variant>

#include "emu/fabric/packet/opcode.hpp"
#include "emu/fabric/packet/psn.hpp"

namespace verbatim::fabric {

// QP numbers, SRQ numbers and message sequence numbers have 24 bits.
inline constexpr std::uint32_t k24Bits = 0xffffff;

// The ACK extended transport header.
struct Aeth {
  std::uint32_t syndrome : 8 = 0;
  std::uint32_t msn : 24 = 0;
  // Under selective repeat, a sequence NAK asks for this many packets from its PSN on. The specification has
  // no such field, and it takes no room on the wire.
  std::uint32_t missing_packets = 0;
};

// The memory at the responder that a request covers, from this packet to the end of the message. On the wire
// only the first packet has it, in its RETH or AtomicETH. Here every packet of a write does, so that the
// responder can place packets that arrive out of order.
struct RemoteRange {
  std::uint64_t address = 0;
  std::uint32_t rkey = 0;
  std::uint32_t length = 0;  // the range's bytes, which for an atomic is the size of its operand
};

// The operands of the two atomic requests, with the masks of mlx5's extended atomics.
struct FetchAdd {
  std::uint64_t addend;
  std::uint64_t field_boundaries;  // the top bit of each field; no carry leaves a field

  constexpr std::uint64_t apply(std::uint64_t word) const {
    const std::uint64_t sum_below_boundaries = (word & ~field_boundaries) + (addend & ~field_boundaries);
    return sum_below_boundaries ^ ((word ^ addend) & field_boundaries);
  }
};
struct CompareSwap {
  std::uint64_t swap;
  std::uint64_t compare;
  std::uint64_t swap_mask;
  std::uint64_t compare_mask;

  constexpr bool matches(std::uint64_t word) const { return ((word ^ compare) & compare_mask) == 0; }
  constexpr std::uint64_t apply(std::uint64_t word) const { return (word & ~swap_mask) | (swap & swap_mask); }
};
// The AtomicAckETH.
struct AtomicResult {
  std::uint64_t original;
};
using AtomicHeader = std::variant<std::monostate, FetchAdd, CompareSwap, AtomicResult>;

// What an initiator of the dynamically connected service (DC) adds to a request. mlx5's format is not
// published, so these fields are Verbatim's own.
struct DcHeader {
  std::uint64_t access_key = 0;
  std::uint32_t connection = 0;  // counts the DC connections that the initiator's NIC has made, from 1
  Psn first_psn{};               // of that connection
};

// The service and the opcode say which of the extended headers are present.
struct RdmaHeaders {
  // The BTH.
  Service service = Service::kRc;
  Opcode opcode = Opcode::kAcknowledge;
  bool ack_request = false;
  bool solicited = false;
  std::uint32_t destination_qp = 0;
  Psn psn{};

  Aeth aeth{};
  std::uint32_t immediate = 0;  // in network byte order, as software posted it
  RemoteRange remote{};
  std::uint32_t invalidate_key = 0;  // the IETH
  std::uint32_t xrc_srq = 0;         // the XRCETH
  std::uint32_t qkey = 0;            // UD
  std::uint32_t source_qp = 0;       // UD and DC
  DcHeader dc{};
  AtomicHeader atomic{};  // must match the opcode
};

}  // namespace verbatim::fabric
