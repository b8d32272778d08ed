// Ways to bring memory into the cache before it is needed. They speed up large runs, and change no result.
#pragma once

#include <cstddef>

namespace verbatim::sim {

struct Event;

inline constexpr std::size_t kCacheLine = 64;

inline void prefetch_line(const void* address) {
  __builtin_prefetch(address);
  asm volatile("");  // g++ drops the call of a function that does nothing but prefetch
}

// For the first few cache lines of an object.
template <std::size_t Lines>
void prefetch_lines(const void* first) {
#pragma GCC unroll 8
  for (std::size_t line = 0; line < Lines; ++line)
    prefetch_line(static_cast<const std::byte*>(first) + line * kCacheLine);
}

// For a long range. This really loads, because some processors drop the hints that they have no room for.
inline void load_into_cache(const void* first, std::size_t size) {
#pragma GCC unroll 8
  for (std::size_t offset = 0; offset < size; offset += kCacheLine)
    static_cast<void>(static_cast<const volatile std::byte*>(first)[offset]);
}

// Knows which memory the handlers of events will read. The models themselves contain no prefetching.
class Prefetcher {
 public:
  static constexpr unsigned kDepths = 4;

  virtual ~Prefetcher() = default;
  // Called shortly before the event runs, once for each depth from 0 to kDepths - 1. The first cache line of
  // the handler has been requested before depth 0. Each call requests what lies one pointer further on.
  virtual void prefetch(const Event& event, unsigned depth) const = 0;
};

}  // namespace verbatim::sim
