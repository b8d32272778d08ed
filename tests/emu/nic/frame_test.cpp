#include "emu/nic/port/frame.hpp"

#include <gtest/gtest.h>

#include <cstring>

#include "tests/support/command.hpp"

namespace verbatim::nic {
namespace {

constexpr std::size_t kIp = 14;
constexpr std::size_t kBth = kIp + 20 + 8;

// The bitwise CRC-32, over the bytes that annex A17 leaves unmasked.
void seal(Frame& frame) {
  Frame covered(8, 0xff);
  covered.insert(covered.end(), frame.begin() + kIp, frame.end() - 4);
  for (const std::size_t masked : {1, 8, 10, 11, 26, 27, 32}) covered[8 + masked] = 0xff;
  std::uint32_t crc = UINT32_MAX;
  for (const std::uint8_t byte : covered) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ ((crc & 1) != 0 ? 0xedb88320 : 0);
  }
  crc = ~crc;
  std::memcpy(&frame[frame.size() - 4], &crc, 4);
}

// Soft-RoCE's frames, moved onto the fabric's addresses.
std::vector<Frame> real_frames() {
  const std::string capture = test::read_text(test::source_path("tests/data/rxe-rocev2.pcap"));
  std::vector<Frame> frames;
  std::uint32_t length = 0;
  for (std::size_t at = 24; at < capture.size(); at += 16 + length) {
    std::memcpy(&length, &capture[at + 8], 4);
    Frame frame(&capture[at + 16], &capture[at + 16] + length);
    const Frame original = frame;
    seal(frame);
    EXPECT_EQ(frame, original);
    for (const std::size_t address : {kIp + 12, kIp + 16})
      std::ranges::copy(std::array{198, 18, 0}, &frame[address]);
    seal(frame);
    frames.push_back(frame);
  }
  return frames;
}

TEST(Frame, ARealOneIsWrittenAgainAsItCame) {
  fabric::PacketPool pool;
  const std::vector<Frame> frames = real_frames();
  ASSERT_EQ(frames.size(), 56U);
  for (const Frame& real : frames) {
    const fabric::Packet* packet = decode_frame(real, pool);
    ASSERT_NE(packet, nullptr);
    Frame ours = encode_frame(*packet, {});
    ASSERT_EQ(ours.size(), real.size());
    const Frame written = ours;
    seal(ours);
    EXPECT_EQ(ours, written);
    ours[kBth + 1] &= 0xbf;  // the migration state, which rxe leaves at 0
    EXPECT_EQ(Frame(ours.begin() + kIp + 12, ours.end() - 4), Frame(real.begin() + kIp + 12, real.end() - 4))
        << int{real[kBth]};
  }
}

TEST(Frame, ADamagedOneIsRefused) {
  fabric::PacketPool pool;
  for (Frame frame : real_frames()) {
    for (std::size_t size = 0; size < frame.size(); ++size)
      ASSERT_EQ(decode_frame(std::span(frame).first(size), pool), nullptr);
    frame[kBth + 11] ^= 1;
    EXPECT_EQ(decode_frame(frame, pool), nullptr);
    // No opcode makes it read past its end, whatever headers that has.
    for (unsigned opcode = 0; opcode < 256; ++opcode) {
      frame[kBth] = static_cast<std::uint8_t>(opcode);
      seal(frame);
      const fabric::Packet* packet = decode_frame(frame, pool);
      ASSERT_TRUE(packet == nullptr || encode_frame(*packet, {}).size() == frame.size()) << opcode;
    }
  }
}

}  // namespace
}  // namespace verbatim::nic
