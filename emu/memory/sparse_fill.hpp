#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

namespace verbatim::memory {

// Repeats the four bytes of `pattern` over private pages from mmap. A long range then takes next to no memory
// until it is written again.
void fill_sparsely(std::span<std::byte> bytes, std::uint32_t pattern);
// The same for any memory, which it writes.
void fill_densely(std::span<std::byte> bytes, std::uint32_t pattern);

inline bool is_zero(std::span<const std::byte> bytes) {
  return bytes.empty() ||
         (bytes[0] == std::byte{0} && std::equal(bytes.begin() + 1, bytes.end(), bytes.begin()));
}

}  // namespace verbatim::memory
