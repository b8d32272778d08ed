// The sizes of packets on the wire, and PSN arithmetic.
#include "emu/fabric/packet/packet.hpp"

#include <gtest/gtest.h>

#include <set>

#include "tests/support/rxe_capture.hpp"

namespace verbatim::fabric {
namespace {

// A frame does not state its payload size, so the test derives it from the opcode's extended headers. The
// derived sizes must then agree with the capture's MTU and with the length in each RETH.
TEST(WireSize, MatchesEveryFrameOfARealCapture) {
  using test::kBthOffset;
  constexpr std::uint32_t kCaptureMtu = 1024;
  constexpr std::uint32_t kUncapturedBytes = 24;  // the preamble, the gap and the FCS
  constexpr std::size_t kRethLengthLowBytes = kBthOffset + 26;
  std::set<Opcode> opcodes;
  std::uint32_t message_bytes = 0;
  std::uint32_t reth_length = 0;
  for (const std::vector<std::uint8_t>& frame : test::read_rxe_capture()) {
    const auto opcode = static_cast<Opcode>(frame[kBthOffset]);
    if (const bool is_rc = opcode <= Opcode::kFetchAdd; !is_rc) continue;
    opcodes.insert(opcode);
    const OpcodeTraits& info = traits(opcode);
    const auto length = static_cast<std::uint32_t>(frame.size());
    const std::uint32_t pad_bytes = frame[kBthOffset + 1] >> 4 & 3;
    const std::uint32_t payload_bytes =
        length - kBthOffset - 12 - info.extension_bytes - pad_bytes - 4;  // BTH, ICRC
    // Ethernet's smallest frame takes 84 bytes on the wire.
    EXPECT_EQ(wire_size(Framing::kRoceV2Ipv4, opcode, payload_bytes),
              std::max(length + kUncapturedBytes, 84U));
    if (!info.is_last) {
      EXPECT_EQ(payload_bytes, kCaptureMtu);
    } else if (!info.carries_data()) {
      EXPECT_EQ(payload_bytes, 0U);
    }

    const bool is_write = info.operation == Operation::kWrite;
    if (info.is_first && (is_write || info.operation == Operation::kRead))
      reth_length =
          static_cast<std::uint32_t>(frame[kRethLengthLowBytes] << 8 | frame[kRethLengthLowBytes + 1]);
    if (info.is_first) message_bytes = 0;
    message_bytes += payload_bytes;
    if (info.is_last && (is_write || info.operation == Operation::kReadResponse)) {
      EXPECT_EQ(message_bytes, reth_length) << "opcode " << int{frame[kBthOffset]};
    }
  }
  EXPECT_GE(opcodes.size(), 20U);
}

// RoCEv2 over IPv4 adds 82 bytes: 24 of preamble, gap and FCS, 14 of Ethernet, 20 of IP, 8 of UDP, 12 of BTH
// and 4 of ICRC. RoCEv1 has a GRH of 40 bytes in place of IP and UDP.
TEST(WireSize, DependsOnTheFraming) {
  EXPECT_EQ(wire_size(Framing::kRoceV2Ipv4, Opcode::kWriteMiddle, 4096), 4096U + 82);
  EXPECT_EQ(wire_size(Framing::kRoceV1, Opcode::kWriteMiddle, 4096), 4096U + 70 + 24);
  EXPECT_EQ(wire_size(Framing::kRoceV2Ipv6, Opcode::kWriteMiddle, 4096), 4096U + 82 + 20);
  EXPECT_EQ(wire_size(Framing::kRoceV2Ipv4, Opcode::kAcknowledge, 0), 86U);
  EXPECT_EQ(wire_size(Framing::kRoceV2Ipv4, Opcode::kSendOnly, 0), 84U);  // Ethernet's minimum
}

TEST(Psn, AddsAndSubtractsAcrossTheWrap) {
  EXPECT_EQ(Psn(0xffffff) + 2, Psn(1));
  EXPECT_EQ(Psn(1) - Psn(0xfffffe), 3);
  EXPECT_EQ(Psn(0xfffffe) - Psn(1), -3);
}

}  // namespace
}  // namespace verbatim::fabric
