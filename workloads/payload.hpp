// The bytes of a flow: a function of the flow and the position, so that data which is misplaced, or belongs
// to another flow, is wrong too. No byte is 0, which is what a receiver's memory starts with.
//
// Buffers are aligned to 8 bytes and padded to a multiple of 8. `workers` threads share one.
#pragma once

#include <cstdint>

#include "device/types.hpp"

namespace verbatim::workloads {

GDAKI_INLINE std::uint64_t payload_word(std::uint32_t flow, std::uint64_t index) {
  const std::uint64_t product = ((std::uint64_t{flow} << 40) + index + 1) * 0x9e3779b97f4a7c15;
  return (product ^ product >> 31) | 0x0101010101010101;
}

GDAKI_INLINE void fill_payload(std::uint64_t* words, std::uint64_t bytes, std::uint32_t flow,
                               std::uint32_t worker, std::uint32_t workers) {
  for (std::uint64_t index = worker; index * 8 < bytes; index += workers)
    words[index] = payload_word(flow, index);
}

// The padding counts too, unless it is still 0.
GDAKI_INLINE std::uint64_t count_wrong_bytes(const std::uint64_t* words, std::uint64_t bytes,
                                             std::uint32_t flow, std::uint32_t worker,
                                             std::uint32_t workers) {
  std::uint64_t wrong = 0;
  for (std::uint64_t index = worker; index * 8 < bytes; index += workers) {
    std::uint64_t expected = payload_word(flow, index);
    if (bytes - index * 8 < 8) expected &= (std::uint64_t{1} << 8 * (bytes % 8)) - 1;
    for (std::uint64_t difference = words[index] ^ expected; difference != 0; difference >>= 8) {
      wrong += (difference & 0xff) != 0 ? 1 : 0;
    }
  }
  return wrong;
}

}  // namespace verbatim::workloads
