// The bytes that workloads move: a function of the buffer and the position, so that data which is misplaced,
// or belongs to another flow, is wrong too.
//
// Buffers are aligned to 8 bytes and padded with zeros to a multiple of 8. `workers` threads share one.
#pragma once

#include <cstdint>

#include "device/types.hpp"

namespace verbatim::workloads {

// Its elements are 32-bit integers. Patterns with one start add up to the pattern with the sum of their
// factors, so a reduction over any number of ranks is checked in one pass.
struct Pattern {
  std::uint64_t start;
  std::uint32_t factor = 1;  // with 1 no byte is 0, which is what a receiver's memory starts with

  GDAKI_INLINE Pattern at(std::uint64_t bytes) const { return {start + bytes / 8, factor}; }
  GDAKI_INLINE Pattern times(std::uint32_t other) const { return {start, factor * other}; }
  GDAKI_INLINE std::uint64_t word(std::uint64_t index) const {
    const std::uint64_t product = (start + index + 1) * 0x9e3779b97f4a7c15;
    const std::uint64_t plain = (product ^ product >> 31) | 0x0101010101010101;
    return (plain >> 32) * factor << 32 | static_cast<std::uint32_t>(plain * factor);
  }
};

// An odd factor for each contributor, so that a sum which lacks one, or has one twice, is wrong.
constexpr std::uint32_t weight_of(std::uint32_t contributor) {
  const std::uint32_t product = (contributor + 1) * 0x9e3779b1U;
  return (product ^ product >> 15) | 1;
}

// `word` is the one at `index` in a buffer of so many bytes.
GDAKI_INLINE std::uint64_t without_padding(std::uint64_t word, std::uint64_t index, std::uint64_t bytes) {
  return bytes - index * 8 < 8 ? word & ((std::uint64_t{1} << 8 * (bytes % 8)) - 1) : word;
}

GDAKI_INLINE void fill_payload(std::uint64_t* words, std::uint64_t bytes, Pattern pattern,
                               std::uint32_t worker, std::uint32_t workers) {
  for (std::uint64_t index = worker; index * 8 < bytes; index += workers)
    words[index] = without_padding(pattern.word(index), index, bytes);
}

GDAKI_INLINE void copy_payload(std::uint64_t* to, const std::uint64_t* from, std::uint64_t bytes,
                               std::uint32_t worker, std::uint32_t workers) {
  for (std::uint64_t index = worker; index * 8 < bytes; index += workers) to[index] = from[index];
}

GDAKI_INLINE void add_payload(std::uint64_t* to, const std::uint64_t* from, std::uint64_t bytes,
                              std::uint32_t worker, std::uint32_t workers) {
  for (std::uint64_t index = worker; index * 8 < bytes; index += workers) {
    const std::uint64_t a = to[index];
    const std::uint64_t b = from[index];
    to[index] =
        without_padding(((a >> 32) + (b >> 32)) << 32 | static_cast<std::uint32_t>(a + b), index, bytes);
  }
}

// The padding counts too, unless it is still 0.
GDAKI_INLINE std::uint64_t count_wrong_bytes(const std::uint64_t* words, std::uint64_t bytes, Pattern pattern,
                                             std::uint32_t worker, std::uint32_t workers) {
  std::uint64_t wrong = 0;
  for (std::uint64_t index = worker; index * 8 < bytes; index += workers) {
    for (std::uint64_t difference = words[index] ^ without_padding(pattern.word(index), index, bytes);
         difference != 0; difference >>= 8) {
      wrong += (difference & 0xff) != 0 ? 1 : 0;
    }
  }
  return wrong;
}

}  // namespace verbatim::workloads
