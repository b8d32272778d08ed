// Fills memory with a pattern, as cudaMemset does. Programs clear gigabytes of GPU memory that they hardly
// use, so a long fill maps shared pages instead of writing them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

namespace verbatim::memory {

// Repeats the four bytes of `pattern` over `bytes`, which must be in a private mapping from mmap. A long
// range takes almost no physical memory until it is written again.
void fill_sparsely(std::span<std::byte> bytes, std::uint32_t pattern);
// Repeats the four bytes of `pattern` by writing every byte, and so works on any memory.
void fill_densely(std::span<std::byte> bytes, std::uint32_t pattern);

inline bool is_zero(std::span<const std::byte> bytes) {
  // Comparing the range with itself, shifted by one byte, lets the library use memcmp.
  return bytes.empty() ||
         (bytes[0] == std::byte{0} && std::equal(bytes.begin() + 1, bytes.end(), bytes.begin()));
}

}  // namespace verbatim::memory
