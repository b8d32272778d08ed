// A capture of Linux's soft-RoCE (rxe), as a reference for packet formats. It holds every RC opcode and some
// UD. Its frames are RoCEv2 over IPv4, without the FCS.
#pragma once

#include <cstdint>
#include <cstring>
#include <fstream>
#include <iterator>
#include <vector>

namespace verbatim::test {

inline constexpr std::size_t kIpOffset = 14;                   // after the Ethernet header
inline constexpr std::size_t kBthOffset = kIpOffset + 20 + 8;  // after the IPv4 and UDP headers

// Returns the bytes of each frame in the capture, which is a pcap file.
inline std::vector<std::vector<std::uint8_t>> read_rxe_capture() {
  constexpr std::size_t kFileHeaderBytes = 24;
  constexpr std::size_t kRecordHeaderBytes = 16;
  constexpr std::size_t kLengthOffset = 8;  // in a record's header
  std::ifstream file(VERBATIM_SOURCE_DIR "/tests/data/rxe-rocev2.pcap", std::ios::binary);
  const std::vector<std::uint8_t> capture{std::istreambuf_iterator(file), {}};
  std::vector<std::vector<std::uint8_t>> frames;
  for (std::size_t record = kFileHeaderBytes; record < capture.size();) {
    std::uint32_t length = 0;
    std::memcpy(&length, &capture[record + kLengthOffset], sizeof length);
    const std::uint8_t* const frame = &capture[record + kRecordHeaderBytes];
    frames.emplace_back(frame, frame + length);
    record += kRecordHeaderBytes + length;
  }
  return frames;
}

}  // namespace verbatim::test
