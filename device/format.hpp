#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "device/queue_pair.hpp"

namespace gdaki {

// Writes the first contents of a queue's memory into `image`, which is zeroed. The queue will live at `base`.
inline void format_queue(std::byte* image, std::byte* base, const QueueLayout& layout,
                         std::size_t cq_alignment, std::uint32_t number, BigEndian32 key,
                         std::uint64_t* doorbell) {
  QueuePair state{};
  state.wqes = reinterpret_cast<Wqe*>(base);
  state.cqes = reinterpret_cast<Cqe*>(base + layout.cqes(cq_alignment));
  state.send_record =
      reinterpret_cast<std::uint32_t*>(base + layout.records()) + 1;  // after the receive word
  state.doorbell = doorbell;
  state.scratch = {reinterpret_cast<std::uintptr_t>(base + layout.scratch()), key};
  state.number = number;
  state.depth = static_cast<std::uint32_t>(layout.depth);
  std::memcpy(image + layout.state(), &state, sizeof state);

  // Zeroed memory would pass for a completion of the first lap.
  Cqe unwritten{};
  unwritten.counter_and_owner = kCqeInvalid << 28 | 1U << 24;
  for (std::size_t slot = 0; slot < layout.depth; ++slot) {
    std::memcpy(image + layout.cqes(cq_alignment) + slot * sizeof(Cqe), &unwritten, sizeof unwritten);
  }
}

}  // namespace gdaki
