// Functions that fill one reserved slot of a send queue with an mlx5 WQE. `ticket` must come from
// low::reserve(). device/low_level.hpp describes the steps before and after filling. Every WQE requests a
// CQE.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "device/detail/wqe_segments.hpp"

namespace gdaki::low {

// The largest value that fits inside a WQE of one slot.
inline constexpr std::uint32_t kMaxInlineBytes = 28;

// An RDMA write of at most 1 GiB.
GDAKI_INLINE void fill_put(const QueueConstants& qp, Ticket ticket, RemoteAddress to, LocalAddress from,
                           std::uint32_t bytes) {
  detail::fill_rdma(qp, ticket, detail::kWrite, to, from, bytes);
}

// An RDMA read of at most 1 GiB.
GDAKI_INLINE void fill_get(const QueueConstants& qp, Ticket ticket, LocalAddress to, RemoteAddress from,
                           std::uint32_t bytes) {
  detail::fill_rdma(qp, ticket, detail::kRead, from, to, bytes);
}

// A DUMP. The NIC waits for earlier reads and atomics, and then reads the byte at `local`. That read forces
// the NIC's earlier writes to the same memory to land before the DUMP's CQE.
GDAKI_INLINE void fill_dump(const QueueConstants& qp, Ticket ticket, LocalAddress local) {
  WqeSegment* const wqe =
      detail::begin_wqe(qp, ticket, detail::kDump, /*segments=*/2, detail::kFenceAfterReads);
  detail::store_segment(wqe + 1, detail::data_segment(local, /*bytes=*/1));
}

// A send of at most 1 GiB, which consumes the peer's next receive.
GDAKI_INLINE void fill_send(const QueueConstants& qp, Ticket ticket, LocalAddress from, std::uint32_t bytes) {
  // A byte count of 0 in a data segment means 2 GiB, so the size of an empty message excludes that segment.
  const std::uint32_t segments = bytes == 0 ? 1 : 2;
  WqeSegment* const wqe = detail::begin_wqe(qp, ticket, detail::kSend, segments);
  detail::store_segment(wqe + 1, detail::data_segment(from, bytes));
}

// An RDMA write of `value`, which is copied into the WQE and so needs no registered memory.
template <class T>
GDAKI_INLINE void fill_put_inline(const QueueConstants& qp, Ticket ticket, RemoteAddress to, const T& value) {
  static_assert(std::is_trivially_copyable_v<T> && sizeof(T) <= kMaxInlineBytes);
  // Inline data is a 4-byte count followed by the value, padded to a multiple of the segment size.
  constexpr std::uint32_t kCountBytes = sizeof(BigEndian32);
  constexpr std::uint32_t kDataSegments =
      (kCountBytes + sizeof(T) + sizeof(WqeSegment) - 1) / sizeof(WqeSegment);
  WqeSegment data[kDataSegments] = {};  // NOLINT(modernize-avoid-c-arrays)
  data[0].first = {detail::swap_bytes(detail::kInlineSegmentFlag | sizeof(T))};
  std::memcpy(reinterpret_cast<unsigned char*>(data) + kCountBytes, &value, sizeof(T));

  WqeSegment* const wqe = detail::begin_wqe(qp, ticket, detail::kWrite, 2 + kDataSegments);
  detail::store_segment(wqe + 1, detail::remote_address_segment(to));
  for (std::uint32_t index = 0; index < kDataSegments; ++index)
    detail::store_segment(wqe + 2 + index, data[index]);
}

// An atomic addition to an aligned std::uint32_t or std::uint64_t. The previous value goes to `result`.
template <class T>
GDAKI_INLINE void fill_fetch_add(const QueueConstants& qp, Ticket ticket, RemoteAddress word, T add,
                                 LocalAddress result) {
  if constexpr (sizeof(T) == 4) {
    const WqeSegment operands{big_endian(add), {}, {}, {}};
    detail::fill_atomic<T>(qp, ticket, detail::kFetchAdd4, word, operands, result);
  } else {
    const WqeSegment operands{detail::high_word(add), detail::low_word(add), {}, {}};
    detail::fill_atomic<T>(qp, ticket, detail::kFetchAdd, word, operands, result);
  }
}

// An atomic compare-and-swap on an aligned std::uint32_t or std::uint64_t. The previous value goes to
// `result`.
template <class T>
GDAKI_INLINE void fill_compare_swap(const QueueConstants& qp, Ticket ticket, RemoteAddress word, T expected,
                                    T desired, LocalAddress result) {
  if constexpr (sizeof(T) == 4) {
    // The last two words are the swap mask and the compare mask, which here select all bits.
    const WqeSegment operands{big_endian(desired), big_endian(expected), {UINT32_MAX}, {UINT32_MAX}};
    detail::fill_atomic<T>(qp, ticket, detail::kCompareSwap4, word, operands, result);
  } else {
    const WqeSegment operands{detail::high_word(desired), detail::low_word(desired),
                              detail::high_word(expected), detail::low_word(expected)};
    detail::fill_atomic<T>(qp, ticket, detail::kCompareSwap, word, operands, result);
  }
}

}  // namespace gdaki::low
