// Builds the segments of mlx5 WQEs, and stores them in a send queue's slots. The layouts are those of
// rdma-core's mlx5dv.h. WAIT, DUMP and the masked atomics are laid out as GPUNetIO and UCX post them.
#pragma once

#include <cstdint>
#include <type_traits>

#include "device/detail/queue_pair.hpp"

namespace gdaki::detail {

// The low byte is the WQE's opcode, and the top byte is its opcode modifier.
enum Opcode : std::uint32_t {
  kNop = 0x00,
  kWrite = 0x08,
  kSend = 0x0a,
  kWait = 0x0f,
  kRead = 0x10,
  kCompareSwap = 0x11,
  kFetchAdd = 0x12,
  kDump = 0x23,
  // Only the masked atomics can work on 4 bytes. The modifier selects that size.
  kCompareSwap4 = 0x0800'0014,
  kFetchAdd4 = 0x0800'0015,
};

// Bits of fm_ce_se, which is the last byte of the control segment's third word.
inline constexpr std::uint32_t kRequestCqe = 0x08;
inline constexpr std::uint32_t kFenceAfterReads = 0x80;

// Set in the byte count of a data segment whose data follows inside the WQE.
inline constexpr std::uint32_t kInlineSegmentFlag = 1U << 31;

template <class T>
inline constexpr bool kIsAtomicOperand = std::is_same_v<T, std::uint32_t> || std::is_same_v<T, std::uint64_t>;

GDAKI_INLINE BigEndian32 high_word(std::uint64_t value) {
  return big_endian(static_cast<std::uint32_t>(value >> 32));
}
GDAKI_INLINE BigEndian32 low_word(std::uint64_t value) {
  return big_endian(static_cast<std::uint32_t>(value));
}
// The inverse of high_word() and low_word().
GDAKI_INLINE std::uint64_t join_words(BigEndian32 high, BigEndian32 low) {
  return std::uint64_t{native(high)} << 32 | native(low);
}

// Returns a word whose last byte in memory is `value`. This needs no byte swap at run time.
GDAKI_INLINE constexpr std::uint32_t in_last_byte(std::uint32_t value) { return value << 24; }

GDAKI_INLINE std::uint32_t slot_of(const QueueConstants& queue, Ticket ticket) {
  return static_cast<std::uint32_t>(ticket) & queue.slot_mask;
}

GDAKI_INLINE WqeSegment* send_wqe_of(const QueueConstants& qp, Ticket ticket) {
  constexpr std::uint32_t kSlotBytes = kSegmentsPerSendSlot * sizeof(WqeSegment);
  return reinterpret_cast<WqeSegment*>(reinterpret_cast<char*>(qp.wqes) +
                                       std::uint64_t{slot_of(qp, ticket)} * kSlotBytes);
}

// Returns a control segment's first word, opmod_idx_opcode. In memory order its bytes are the opcode
// modifier, the low 16 bits of the ticket, and the opcode.
GDAKI_INLINE BigEndian32 index_and_opcode(Ticket ticket, std::uint32_t opcode) {
  constexpr std::uint32_t kModifierIndexOpcode = 0x4017;  // A selector for permute_bytes().
  return {permute_bytes<kModifierIndexOpcode>(static_cast<std::uint32_t>(ticket), opcode)};
}

// Returns a control segment's second word, qpn_ds: the QP number and the WQE's size in segments.
GDAKI_INLINE BigEndian32 qp_number_and_size(const QueueConstants& qp, std::uint32_t segments) {
  return {qp.shifted_qp_number.bits | in_last_byte(segments)};
}

GDAKI_INLINE WqeSegment remote_address_segment(RemoteAddress remote) {
  return {high_word(remote.address), low_word(remote.address), remote.key, {}};
}

GDAKI_INLINE WqeSegment data_segment(LocalAddress local, std::uint32_t bytes) {
  return {big_endian(bytes), local.key, high_word(local.address), low_word(local.address)};
}

// On a GPU this is a streaming store, so that data which only the NIC reads does not fill the cache.
GDAKI_INLINE void store_segment(WqeSegment* destination, const WqeSegment& segment) {
#ifdef __CUDA_ARCH__
  asm volatile(
      "{ .reg .b64 a, b; mov.b64 a, {%1, %2}; mov.b64 b, {%3, %4}; st.global.cs.v2.b64 [%0], {a, b}; }"
      :
      : "l"(__cvta_generic_to_global(destination)), "r"(segment.first.bits), "r"(segment.second.bits),
        "r"(segment.third.bits), "r"(segment.fourth.bits)
      : "memory");
#else
  *destination = segment;
#endif
}

// Stores the control segment of a WQE that requests a CQE, and returns the WQE. `segments` includes the
// control segment, and `extra_flags` are bits of fm_ce_se.
GDAKI_INLINE WqeSegment* begin_wqe(const QueueConstants& qp, Ticket ticket, Opcode opcode,
                                   std::uint32_t segments, std::uint32_t extra_flags = 0) {
  WqeSegment* const wqe = send_wqe_of(qp, ticket);
  const BigEndian32 flags{in_last_byte(kRequestCqe | extra_flags)};
  store_segment(wqe, {index_and_opcode(ticket, opcode), qp_number_and_size(qp, segments), flags, {}});
  return wqe;
}

// Fills a slot with an RDMA write or read.
GDAKI_INLINE void fill_rdma(const QueueConstants& qp, Ticket ticket, Opcode opcode, RemoteAddress remote,
                            LocalAddress local, std::uint32_t bytes) {
  // A byte count of 0 in a data segment means 2 GiB, so the size of an empty message excludes that segment.
  const std::uint32_t segments = bytes == 0 ? 2 : 3;
  WqeSegment* const wqe = begin_wqe(qp, ticket, opcode, segments);
  store_segment(wqe + 1, remote_address_segment(remote));
  store_segment(wqe + 2, data_segment(local, bytes));
}

// Fills a slot with an atomic on a T.
template <class T>
GDAKI_INLINE void fill_atomic(const QueueConstants& qp, Ticket ticket, Opcode opcode, RemoteAddress word,
                              WqeSegment operands, LocalAddress result) {
  static_assert(kIsAtomicOperand<T>, "the operand of an atomic must be a std::uint32_t or a std::uint64_t");
  WqeSegment* const wqe = begin_wqe(qp, ticket, opcode, /*segments=*/4);
  store_segment(wqe + 1, remote_address_segment(word));
  store_segment(wqe + 2, operands);
  store_segment(wqe + 3, data_segment(result, sizeof(T)));
}

// Fills a slot with a WAIT, which stops `qp` until the WQE `awaited_ticket` of `awaited_qp` has its CQE.
GDAKI_INLINE void fill_wait(const QueueConstants& qp, Ticket ticket, const QueueConstants& awaited_qp,
                            Ticket awaited_ticket) {
  WqeSegment* const wqe = begin_wqe(qp, ticket, kWait, /*segments=*/2);
  store_segment(wqe + 1, {{}, {}, low_word(awaited_ticket), big_endian(awaited_qp.cq_number)});
}

}  // namespace gdaki::detail
