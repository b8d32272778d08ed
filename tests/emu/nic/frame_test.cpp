// The frame encoder and decoder, against frames that Linux's soft-RoCE sent.
#include "emu/nic/port/frame.hpp"

#include <gtest/gtest.h>

#include <cstring>

#include "tests/support/rxe_capture.hpp"

namespace verbatim::nic {
namespace {

using ::verbatim::test::kBthOffset;
using ::verbatim::test::kIpOffset;

constexpr std::size_t kSourceIpOffset = kIpOffset + 12;
constexpr std::size_t kDestinationIpOffset = kIpOffset + 16;

// Returns the frame with its ICRC recomputed. This is an independent, bitwise implementation of annex A17
// (RoCEv2) of the InfiniBand specification.
Frame with_correct_icrc(Frame frame) {
  constexpr std::size_t kDummyLrhBytes = 8;
  constexpr std::uint32_t kCrc32Polynomial = 0xedb88320;
  Frame covered(kDummyLrhBytes, 0xff);
  covered.insert(covered.end(), frame.begin() + kIpOffset, frame.end() - fabric::kIcrcBytes);
  // The ICRC takes the fields that may change on the way as all ones: the type of service, the TTL, both
  // checksums, and the BTH's byte with FECN and BECN. The offsets count from the IP header.
  for (const std::size_t masked : {1, 8, 10, 11, 26, 27, 32}) covered[kDummyLrhBytes + masked] = 0xff;
  std::uint32_t crc = UINT32_MAX;
  for (const std::uint8_t byte : covered) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ ((crc & 1) != 0 ? kCrc32Polynomial : 0);
  }
  crc = ~crc;
  std::memcpy(&frame[frame.size() - sizeof crc], &crc, sizeof crc);
  return frame;
}

// The captured frames, with their IP addresses moved into 198.18.0.0/24, where the emulated hosts are.
std::vector<Frame> real_frames() {
  std::vector<Frame> frames = ::verbatim::test::read_rxe_capture();
  for (Frame& frame : frames) {
    EXPECT_EQ(with_correct_icrc(frame), frame);
    for (const std::size_t address : {kSourceIpOffset, kDestinationIpOffset})
      std::ranges::copy(std::array{198, 18, 0}, &frame[address]);
    frame = with_correct_icrc(frame);
  }
  return frames;
}

Frame from_ip_addresses_to_icrc(const Frame& frame) {
  return {frame.begin() + kSourceIpOffset, frame.end() - fabric::kIcrcBytes};
}

TEST(Frame, DecodingAndEncodingARealFrameGivesTheSameBytes) {
  constexpr std::uint8_t kMigrationBit = 0x40;
  fabric::PacketPool pool;
  const std::vector<Frame> frames = real_frames();
  ASSERT_EQ(frames.size(), 56U);
  for (const Frame& real : frames) {
    const fabric::Packet* packet = decode_frame(real, pool);
    ASSERT_NE(packet, nullptr);
    Frame encoded = encode_frame(*packet, /*groups=*/{});
    ASSERT_EQ(encoded.size(), real.size());
    EXPECT_EQ(with_correct_icrc(encoded), encoded);
    encoded[kBthOffset + 1] &= ~kMigrationBit;  // soft-RoCE leaves this bit at 0
    EXPECT_EQ(from_ip_addresses_to_icrc(encoded), from_ip_addresses_to_icrc(real))
        << "opcode " << int{real[kBthOffset]};
  }
}

TEST(Frame, ATruncatedOrCorruptFrameIsRefused) {
  constexpr std::size_t kLastPsnByte = kBthOffset + 11;
  fabric::PacketPool pool;
  for (Frame frame : real_frames()) {
    for (std::size_t size = 0; size < frame.size(); ++size)
      ASSERT_EQ(decode_frame(std::span(frame).first(size), pool), nullptr);
    frame[kLastPsnByte] ^= 1;
    EXPECT_EQ(decode_frame(frame, pool), nullptr);
    // Whatever headers an opcode implies, the decoder must not read past the end of the frame.
    for (unsigned opcode = 0; opcode <= UINT8_MAX; ++opcode) {
      frame[kBthOffset] = static_cast<std::uint8_t>(opcode);
      if (const fabric::Packet* packet = decode_frame(with_correct_icrc(frame), pool)) {
        ASSERT_EQ(encode_frame(*packet, /*groups=*/{}).size(), frame.size()) << "opcode " << opcode;
      }
    }
  }
}

}  // namespace
}  // namespace verbatim::nic
