#include "emu/fabric/packet/packet.hpp"

#include <gtest/gtest.h>

#include <cstring>
#include <fstream>
#include <iterator>
#include <set>

namespace verbatim::fabric {
namespace {

// The capture is of Linux's soft-RoCE. It lacks the preamble, the gap and the FCS, and holds every RC opcode.
TEST(WireSize, MatchesEveryFrameOfARealCapture) {
  std::ifstream file(VERBATIM_SOURCE_DIR "/tests/data/rxe-rocev2.pcap", std::ios::binary);
  const std::vector<std::uint8_t> capture{std::istreambuf_iterator(file), {}};
  constexpr std::size_t kBth = 14 + 20 + 8;
  std::set<int> opcodes;
  std::uint32_t carried = 0;
  std::uint32_t announced = 0;
  for (std::size_t at = 24; at < capture.size();) {
    std::uint32_t length = 0;
    std::memcpy(&length, &capture[at + 8], 4);
    const std::uint8_t* const frame = &capture[at + 16];
    at += 16 + length;
    if (frame[kBth] > static_cast<int>(Opcode::kFetchAdd)) continue;  // UD
    const auto opcode = static_cast<Opcode>(frame[kBth]);
    const OpcodeTraits& kind = traits(opcode);
    opcodes.insert(frame[kBth]);
    const std::uint32_t payload = length - kBth - 12 - kind.extension_bytes - (frame[kBth + 1] >> 4 & 3) - 4;
    EXPECT_EQ(wire_size(Framing::kRoceV2Ipv4, opcode, payload), std::max(length + 24, 84U));
    // The payload follows from the extension headers' size, so it is what must come out right.
    if (!kind.is_last) {
      EXPECT_EQ(payload, 1024U);
    } else if (!kind.carries_data()) {
      EXPECT_EQ(payload, 0U);
    }
    if (kind.is_first && (kind.operation == Operation::kWrite || kind.operation == Operation::kRead)) {
      announced = static_cast<std::uint32_t>(frame[kBth + 26] << 8 | frame[kBth + 27]);
    }
    carried = (kind.is_first ? 0 : carried) + payload;
    if (kind.is_last && (kind.operation == Operation::kWrite || kind.operation == Operation::kReadResponse)) {
      EXPECT_EQ(carried, announced) << "opcode " << int{frame[kBth]};
    }
  }
  EXPECT_GE(opcodes.size(), 20U);
}

TEST(WireSize, FollowsTheFraming) {
  EXPECT_EQ(wire_size(Framing::kRoceV2Ipv4, Opcode::kWriteMiddle, 4096), 4096U + 82);
  EXPECT_EQ(wire_size(Framing::kRoceV1, Opcode::kWriteMiddle, 4096), 4096U + 70 + 24);
  EXPECT_EQ(wire_size(Framing::kRoceV2Ipv6, Opcode::kWriteMiddle, 4096), 4096U + 82 + 20);
  EXPECT_EQ(wire_size(Framing::kRoceV2Ipv4, Opcode::kAcknowledge, 0), 86U);
  EXPECT_EQ(wire_size(Framing::kRoceV2Ipv4, Opcode::kSendOnly, 0), 84U);
}

TEST(Psn, ComparesAcrossTheWrap) {
  EXPECT_EQ(Psn(0xffffff) + 2, Psn(1));
  EXPECT_EQ(Psn(1) - Psn(0xfffffe), 3);
  EXPECT_EQ(Psn(0xfffffe) - Psn(1), -3);
}

}  // namespace
}  // namespace verbatim::fabric
