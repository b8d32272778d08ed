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

// In fm_ce_se, the control segment's twelfth byte.
inline constexpr std::uint64_t kAskForCqe = 0x08U << 24;
inline constexpr std::uint64_t kAfterReads = 0x80U << 24;

template <class T>
inline constexpr bool kIsAtomicOperand = std::is_same_v<T, std::uint32_t> || std::is_same_v<T, std::uint64_t>;

GDAKI_INLINE std::uint64_t pair(BigEndian32 first, BigEndian32 second) {
  return std::uint64_t{second.bits} << 32 | first.bits;
}

GDAKI_INLINE std::uint64_t swap_long(std::uint64_t value) {
  return pair(big_endian(static_cast<std::uint32_t>(value >> 32)),
              big_endian(static_cast<std::uint32_t>(value)));
}

GDAKI_INLINE std::uint32_t slot_of(const WorkQueue& queue, Ticket ticket) {
  return static_cast<std::uint32_t>(ticket) & queue.mask;
}

GDAKI_INLINE WqeSegment* wqe_of(const QueuePair& qp, Ticket ticket) {
  return qp.send.ring + std::uint64_t{slot_of(qp.send, ticket)} * kSendSegments;
}

// The first half of a control segment, which is also what a doorbell carries.
GDAKI_INLINE std::uint64_t control(const QueuePair& qp, Ticket ticket, std::uint32_t opcode,
                                   std::uint32_t segments) {
  return pair(big_endian((static_cast<std::uint32_t>(ticket) & 0xffff) << 8 | opcode),
              {qp.number.bits | segments << 24});
}

GDAKI_INLINE WqeSegment* begin(const QueuePair& qp, Ticket ticket, Opcode opcode, std::uint32_t segments,
                               std::uint64_t flags = 0) {
  WqeSegment* const wqe = wqe_of(qp, ticket);
  wqe[0] = {control(qp, ticket, opcode, segments), kAskForCqe | flags};
  return wqe;
}

GDAKI_INLINE WqeSegment remote_segment(RemoteAddress place) {
  return {swap_long(place.address), place.key.bits};
}

GDAKI_INLINE WqeSegment data_segment(LocalAddress place, std::uint32_t bytes) {
  return {pair(big_endian(bytes), place.key), swap_long(place.address)};
}

// A data segment with a count of 0 would mean 2 GiB, so an empty message has none.
GDAKI_INLINE void transfer(const QueuePair& qp, Ticket ticket, Opcode opcode, RemoteAddress remote,
                           LocalAddress local, std::uint32_t bytes) {
  WqeSegment* const wqe = begin(qp, ticket, opcode, bytes == 0 ? 2 : 3);
  wqe[1] = remote_segment(remote);
  wqe[2] = data_segment(local, bytes);
}

template <class T>
GDAKI_INLINE void atomic(const QueuePair& qp, Ticket ticket, Opcode opcode, RemoteAddress word,
                         WqeSegment operands, LocalAddress result) {
  static_assert(kIsAtomicOperand<T>, "an atomic's operand is a std::uint32_t or a std::uint64_t");
  WqeSegment* const wqe = begin(qp, ticket, opcode, 4);
  wqe[1] = remote_segment(word);
  wqe[2] = operands;
  wqe[3] = data_segment(result, sizeof(T));
}

// Holds the queue until the CQ of `other` has the entry `awaited`.
GDAKI_INLINE void fill_wait(const QueuePair& qp, Ticket ticket, const QueuePair& other, Ticket awaited) {
  begin(qp, ticket, kWait, 2)[1] = {
      0, pair(big_endian(static_cast<std::uint32_t>(awaited)), big_endian(other.cq_number))};
}

}  // namespace gdaki::detail

namespace gdaki::low {

inline constexpr std::uint32_t kLargestInline = 28;

// Sizes are at most kLargestMessage.
GDAKI_INLINE void fill_put(const QueuePair& qp, Ticket ticket, RemoteAddress to, LocalAddress from,
                           std::uint32_t bytes) {
  detail::transfer(qp, ticket, detail::kWrite, to, from, bytes);
}

GDAKI_INLINE void fill_get(const QueuePair& qp, Ticket ticket, LocalAddress to, RemoteAddress from,
                           std::uint32_t bytes) {
  detail::transfer(qp, ticket, detail::kRead, from, to, bytes);
}

// Once earlier gets have ended, the NIC reads the byte at `place`, which pushes its writes there ahead of the
// CQE.
GDAKI_INLINE void fill_dump(const QueuePair& qp, Ticket ticket, LocalAddress place) {
  detail::begin(qp, ticket, detail::kDump, 2, detail::kAfterReads)[1] = detail::data_segment(place, 1);
}

GDAKI_INLINE void fill_send(const QueuePair& qp, Ticket ticket, LocalAddress from, std::uint32_t bytes) {
  detail::begin(qp, ticket, detail::kSend, bytes == 0 ? 1 : 2)[1] = detail::data_segment(from, bytes);
}

template <class T>
GDAKI_INLINE void fill_put_inline(const QueuePair& qp, Ticket ticket, RemoteAddress to, const T& value) {
  static_assert(std::is_trivially_copyable_v<T> && sizeof(T) <= kLargestInline);
  constexpr std::uint32_t kSegments = (4 + sizeof(T) + 15) / 16;
  WqeSegment data[kSegments] = {};  // NOLINT(modernize-avoid-c-arrays)
  data[0].low = swap_bytes(1U << 31 | sizeof(T));
  std::memcpy(reinterpret_cast<unsigned char*>(data) + 4, &value, sizeof(T));
  WqeSegment* const wqe = detail::begin(qp, ticket, detail::kWrite, 2 + kSegments);
  wqe[1] = detail::remote_segment(to);
  for (std::uint32_t index = 0; index < kSegments; ++index) wqe[2 + index] = data[index];
}

template <class T>
GDAKI_INLINE void fill_fetch_add(const QueuePair& qp, Ticket ticket, RemoteAddress word, T add,
                                 LocalAddress result) {
  if constexpr (sizeof(T) == 4) {
    detail::atomic<T>(qp, ticket, detail::kFetchAdd4, word, {big_endian(add).bits, 0}, result);
  } else {
    detail::atomic<T>(qp, ticket, detail::kFetchAdd, word, {detail::swap_long(add), 0}, result);
  }
}

template <class T>
GDAKI_INLINE void fill_compare_swap(const QueuePair& qp, Ticket ticket, RemoteAddress word, T expected,
                                    T desired, LocalAddress result) {
  if constexpr (sizeof(T) == 4) {
    detail::atomic<T>(qp, ticket, detail::kCompareSwap4, word,
                      {detail::pair(big_endian(desired), big_endian(expected)), UINT64_MAX}, result);
  } else {
    detail::atomic<T>(qp, ticket, detail::kCompareSwap, word,
                      {detail::swap_long(desired), detail::swap_long(expected)}, result);
  }
}

}  // namespace gdaki::low
