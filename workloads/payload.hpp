// Generates and checks the bytes that built-in workloads move. Each byte is a function of its buffer and its
// position, so a check also detects data that is misplaced or belongs to another flow.
//
// Buffers are aligned to 8 bytes and padded with zeros to a multiple of 8. Several threads can share the work
// on one buffer: thread number `worker` of `worker_count` handles every worker_count-th word.
#pragma once

#include <cstdint>

#include "device/types.hpp"

namespace verbatim::workloads {

inline constexpr std::uint64_t kWordBytes = sizeof(std::uint64_t);

// A pseudo-random sequence of 32-bit integers, each multiplied by `factor`. The sum of patterns that have the
// same `first_word` is the pattern with the sum of their factors. So one pass checks a reduction over any
// number of ranks.
struct PayloadPattern {
  std::uint64_t first_word;  // where in the sequence the buffer starts
  std::uint32_t factor = 1;  // with 1, no byte is 0, so memory that was never written fails a check

  GDAKI_INLINE PayloadPattern from_offset(std::uint64_t bytes) const {
    return {first_word + bytes / kWordBytes, factor};
  }
  GDAKI_INLINE PayloadPattern times(std::uint32_t multiplier) const {
    return {first_word, factor * multiplier};
  }
  // Two consecutive 32-bit elements.
  GDAKI_INLINE std::uint64_t word(std::uint64_t index) const {
    constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;  // the multiplier of Fibonacci hashing
    constexpr std::uint64_t kLowBitOfEachByte = 0x0101010101010101;
    const std::uint64_t hash = (first_word + index + 1) * kGoldenRatio;
    // The shift mixes the hash's high bits into its weaker low bits.
    const std::uint64_t unscaled = (hash ^ (hash >> 31)) | kLowBitOfEachByte;
    const std::uint64_t high = ((unscaled >> 32) * factor) << 32;
    return high | static_cast<std::uint32_t>(unscaled * factor);
  }
};

// The pattern factor for one contributor to a sum. It is odd and differs between contributors, so a sum fails
// its check if a term is missing or is added twice.
constexpr std::uint32_t contributor_factor(std::uint32_t contributor) {
  constexpr std::uint32_t kGoldenRatio = 0x9e3779b1;
  const std::uint32_t hash = (contributor + 1) * kGoldenRatio;
  return (hash ^ (hash >> 15)) | 1;
}

// Clears those bytes of word number `index` that lie past the end of a buffer of `bytes` bytes.
GDAKI_INLINE std::uint64_t clear_padding(std::uint64_t word, std::uint64_t index, std::uint64_t bytes) {
  const bool is_partial_word = bytes - index * kWordBytes < kWordBytes;
  return is_partial_word ? word & ((std::uint64_t{1} << (8 * (bytes % kWordBytes))) - 1) : word;
}

GDAKI_INLINE void fill_payload(std::uint64_t* words, std::uint64_t bytes, PayloadPattern pattern,
                               std::uint32_t worker, std::uint32_t worker_count) {
  for (std::uint64_t index = worker; index * kWordBytes < bytes; index += worker_count)
    words[index] = clear_padding(pattern.word(index), index, bytes);
}

GDAKI_INLINE void copy_payload(std::uint64_t* to, const std::uint64_t* from, std::uint64_t bytes,
                               std::uint32_t worker, std::uint32_t worker_count) {
  for (std::uint64_t index = worker; index * kWordBytes < bytes; index += worker_count)
    to[index] = from[index];
}

// Adds the 32-bit elements of `from` to those of `to`.
GDAKI_INLINE void add_payload(std::uint64_t* to, const std::uint64_t* from, std::uint64_t bytes,
                              std::uint32_t worker, std::uint32_t worker_count) {
  for (std::uint64_t index = worker; index * kWordBytes < bytes; index += worker_count) {
    const std::uint64_t sum = to[index];
    const std::uint64_t term = from[index];
    const std::uint64_t high = ((sum >> 32) + (term >> 32)) << 32;
    to[index] = clear_padding(high | static_cast<std::uint32_t>(sum + term), index, bytes);
  }
}

// A padding byte counts as wrong if it is no longer 0.
GDAKI_INLINE std::uint64_t count_wrong_bytes(const std::uint64_t* words, std::uint64_t bytes,
                                             PayloadPattern pattern, std::uint32_t worker,
                                             std::uint32_t worker_count) {
  std::uint64_t wrong_bytes = 0;
  for (std::uint64_t index = worker; index * kWordBytes < bytes; index += worker_count) {
    std::uint64_t difference = words[index] ^ clear_padding(pattern.word(index), index, bytes);
    for (; difference != 0; difference >>= 8) wrong_bytes += (difference & 0xff) != 0 ? 1 : 0;
  }
  return wrong_bytes;
}

}  // namespace verbatim::workloads
