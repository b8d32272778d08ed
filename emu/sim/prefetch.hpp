// Ways to bring memory into the cache early. They change no result.
#pragma once

#include <cstddef>

namespace verbatim::sim {

inline constexpr std::size_t kCacheLine = 64;

[[gnu::always_inline]] inline void fetch_ahead(const void* line) {
  __builtin_prefetch(line);
  asm volatile("");  // g++ drops the call of a function that does nothing but prefetch
}

// For a short range whose length is known when compiling.
[[gnu::always_inline]] inline void fetch_ahead(const void* first, const void* end) {
  const auto* const bytes = static_cast<const std::byte*>(first);
  const auto size = static_cast<std::size_t>(static_cast<const std::byte*>(end) - bytes);
#pragma GCC unroll 8
  for (std::size_t at = 0; at < size; at += kCacheLine) fetch_ahead(bytes + at);
}

// For a long one. It loads, since some processors drop the hints that they have no room for.
inline void preload(const void* first, std::size_t size) {
#pragma GCC unroll 8
  for (std::size_t at = 0; at < size; at += kCacheLine)
    static_cast<void>(static_cast<const volatile std::byte*>(first)[at]);
}

}  // namespace verbatim::sim
