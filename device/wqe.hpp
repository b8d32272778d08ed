// Fills one reserved slot with an mlx5 work queue entry. The layouts are those of rdma-core's mlx5dv.h; those
// of WAIT, DUMP and the masked atomics are as GPUNetIO and UCX post them.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "device/queue_pair.hpp"

namespace gdaki::detail {

enum Opcode : std::uint32_t {
  kWrite = 0x08,
  kSend = 0x0a,
  kWait = 0x0f,
  kRead = 0x10,
  kCompareSwap = 0x11,
  kFetchAdd = 0x12,
  kDump = 0x23,
  // Only the masked forms have a size of 4 bytes, which the modifier in the top byte selects.
  kCompareSwap4 = 0x0800'0014,
  kFetchAdd4 = 0x0800'0015,
};

// In fm_ce_se, the last byte of the control segment's third word.
inline constexpr std::uint32_t kAskForCqe = 0x08;
inline constexpr std::uint32_t kAfterReads = 0x80;

template <class T>
inline constexpr bool kIsAtomicOperand = std::is_same_v<T, std::uint32_t> || std::is_same_v<T, std::uint64_t>;

GDAKI_INLINE BigEndian32 upper(std::uint64_t value) {
  return big_endian(static_cast<std::uint32_t>(value >> 32));
}
GDAKI_INLINE BigEndian32 lower(std::uint64_t value) { return big_endian(static_cast<std::uint32_t>(value)); }

GDAKI_INLINE std::uint32_t slot_of(const QueueConstants& queue, Ticket ticket) {
  return static_cast<std::uint32_t>(ticket) & queue.mask;
}

GDAKI_INLINE WqeSegment* wqe_of(const QueueConstants& qp, Ticket ticket) {
  constexpr std::uint32_t kSize = kSendSegments * sizeof(WqeSegment);
  return reinterpret_cast<WqeSegment*>(reinterpret_cast<char*>(qp.wqes) +
                                       std::uint64_t{slot_of(qp, ticket)} * kSize);
}

// A control segment's first word: the modifier, 16 bits of the ticket, and the opcode.
GDAKI_INLINE BigEndian32 index_and_opcode(Ticket ticket, std::uint32_t opcode) {
  return {permute_bytes<0x4017>(static_cast<std::uint32_t>(ticket), opcode)};
}

// On a GPU as a stream, which keeps what only the NIC reads from crowding the cache.
GDAKI_INLINE void store(WqeSegment* place, const WqeSegment& segment) {
#ifdef __CUDA_ARCH__
  asm volatile(
      "{ .reg .b64 a, b; mov.b64 a, {%1, %2}; mov.b64 b, {%3, %4}; st.global.cs.v2.b64 [%0], {a, b}; }"
      :
      : "l"(__cvta_generic_to_global(place)), "r"(segment.first.bits), "r"(segment.second.bits),
        "r"(segment.third.bits), "r"(segment.fourth.bits)
      : "memory");
#else
  *place = segment;
#endif
}

GDAKI_INLINE WqeSegment* begin(const QueueConstants& qp, Ticket ticket, Opcode opcode, std::uint32_t segments,
                               std::uint32_t flags = 0) {
  WqeSegment* const wqe = wqe_of(qp, ticket);
  store(wqe, {index_and_opcode(ticket, opcode),
              {qp.number.bits | segments << 24},
              {(kAskForCqe | flags) << 24},
              {}});
  return wqe;
}

GDAKI_INLINE WqeSegment remote_segment(RemoteAddress place) {
  return {upper(place.address), lower(place.address), place.key, {}};
}

GDAKI_INLINE WqeSegment data_segment(LocalAddress place, std::uint32_t bytes) {
  return {big_endian(bytes), place.key, upper(place.address), lower(place.address)};
}

// A data segment with a count of 0 would mean 2 GiB, so an empty message has none.
GDAKI_INLINE void transfer(const QueueConstants& qp, Ticket ticket, Opcode opcode, RemoteAddress remote,
                           LocalAddress local, std::uint32_t bytes) {
  WqeSegment* const wqe = begin(qp, ticket, opcode, bytes == 0 ? 2 : 3);
  store(wqe + 1, remote_segment(remote));
  store(wqe + 2, data_segment(local, bytes));
}

template <class T>
GDAKI_INLINE void atomic(const QueueConstants& qp, Ticket ticket, Opcode opcode, RemoteAddress word,
                         WqeSegment operands, LocalAddress result) {
  static_assert(kIsAtomicOperand<T>, "an atomic's operand is a std::uint32_t or a std::uint64_t");
  WqeSegment* const wqe = begin(qp, ticket, opcode, 4);
  store(wqe + 1, remote_segment(word));
  store(wqe + 2, operands);
  store(wqe + 3, data_segment(result, sizeof(T)));
}

// Holds the queue until the CQ of `other` has the entry `awaited`.
GDAKI_INLINE void fill_wait(const QueueConstants& qp, Ticket ticket, const QueueConstants& other,
                            Ticket awaited) {
  store(begin(qp, ticket, kWait, 2) + 1, {{}, {}, lower(awaited), big_endian(other.cq_number)});
}

}  // namespace gdaki::detail

namespace gdaki::low {

inline constexpr std::uint32_t kLargestInline = 28;

// Sizes are at most kLargestMessage.
GDAKI_INLINE void fill_put(const QueueConstants& qp, Ticket ticket, RemoteAddress to, LocalAddress from,
                           std::uint32_t bytes) {
  detail::transfer(qp, ticket, detail::kWrite, to, from, bytes);
}

GDAKI_INLINE void fill_get(const QueueConstants& qp, Ticket ticket, LocalAddress to, RemoteAddress from,
                           std::uint32_t bytes) {
  detail::transfer(qp, ticket, detail::kRead, from, to, bytes);
}

// Once earlier gets have ended, the NIC reads the byte at `place`, which pushes its writes there ahead of the
// CQE.
GDAKI_INLINE void fill_dump(const QueueConstants& qp, Ticket ticket, LocalAddress place) {
  detail::store(detail::begin(qp, ticket, detail::kDump, 2, detail::kAfterReads) + 1,
                detail::data_segment(place, 1));
}

GDAKI_INLINE void fill_send(const QueueConstants& qp, Ticket ticket, LocalAddress from, std::uint32_t bytes) {
  detail::store(detail::begin(qp, ticket, detail::kSend, bytes == 0 ? 1 : 2) + 1,
                detail::data_segment(from, bytes));
}

template <class T>
GDAKI_INLINE void fill_put_inline(const QueueConstants& qp, Ticket ticket, RemoteAddress to, const T& value) {
  static_assert(std::is_trivially_copyable_v<T> && sizeof(T) <= kLargestInline);
  constexpr std::uint32_t kSegments = (4 + sizeof(T) + 15) / 16;
  WqeSegment data[kSegments] = {};  // NOLINT(modernize-avoid-c-arrays)
  data[0].first = {swap_bytes(1U << 31 | sizeof(T))};
  std::memcpy(reinterpret_cast<unsigned char*>(data) + 4, &value, sizeof(T));
  WqeSegment* const wqe = detail::begin(qp, ticket, detail::kWrite, 2 + kSegments);
  detail::store(wqe + 1, detail::remote_segment(to));
  for (std::uint32_t index = 0; index < kSegments; ++index) detail::store(wqe + 2 + index, data[index]);
}

template <class T>
GDAKI_INLINE void fill_fetch_add(const QueueConstants& qp, Ticket ticket, RemoteAddress word, T add,
                                 LocalAddress result) {
  if constexpr (sizeof(T) == 4) {
    detail::atomic<T>(qp, ticket, detail::kFetchAdd4, word, {big_endian(add), {}, {}, {}}, result);
  } else {
    detail::atomic<T>(qp, ticket, detail::kFetchAdd, word, {detail::upper(add), detail::lower(add), {}, {}},
                      result);
  }
}

template <class T>
GDAKI_INLINE void fill_compare_swap(const QueueConstants& qp, Ticket ticket, RemoteAddress word, T expected,
                                    T desired, LocalAddress result) {
  if constexpr (sizeof(T) == 4) {
    detail::atomic<T>(qp, ticket, detail::kCompareSwap4, word,
                      {big_endian(desired), big_endian(expected), {UINT32_MAX}, {UINT32_MAX}}, result);
  } else {
    detail::atomic<T>(
        qp, ticket, detail::kCompareSwap, word,
        {detail::upper(desired), detail::lower(desired), detail::upper(expected), detail::lower(expected)},
        result);
  }
}

}  // namespace gdaki::low
