// Fills mlx5 work queue entries. The layouts are those of rdma-core's mlx5dv.h.
#pragma once

#include <cstdint>

#include "device/queue_pair.hpp"

namespace gdaki::wqe {

inline constexpr std::uint32_t kWrite = 0x08;
inline constexpr std::uint32_t kFetchAdd = 0x12;
inline constexpr std::uint64_t kAskForCqe = 0x08U << 24;  // in fm_ce_se, the control segment's twelfth byte

GDAKI_INLINE std::uint64_t pair(BigEndian32 first, BigEndian32 second) {
  return std::uint64_t{second.bits} << 32 | first.bits;
}

template <class Platform>
GDAKI_INLINE std::uint64_t big_endian(std::uint64_t value) {
  return pair(Platform::big_endian(static_cast<std::uint32_t>(value >> 32)),
              Platform::big_endian(static_cast<std::uint32_t>(value)));
}

// The first half of a control segment, which is also what a doorbell carries. `segments` counts 16 bytes.
template <class Platform>
GDAKI_INLINE std::uint64_t control(const QueuePair& qp, Ticket ticket, std::uint32_t opcode,
                                   std::uint32_t segments) {
  return pair(Platform::big_endian(static_cast<std::uint32_t>(ticket & 0xffff) << 8 | opcode),
              Platform::big_endian(qp.number << 8 | segments));
}

template <class Platform>
GDAKI_INLINE Wqe& begin(const QueuePair& qp, Ticket ticket, std::uint32_t opcode, std::uint32_t segments,
                        RemoteAddress remote) {
  Wqe& slot = qp.wqes[ticket & (qp.depth - 1)];
  slot.control = {control<Platform>(qp, ticket, opcode, segments), kAskForCqe};
  slot.remote = {big_endian<Platform>(remote.address), remote.key.bits};
  return slot;
}

template <class Platform>
GDAKI_INLINE WqeSegment pointer(LocalAddress local, std::uint32_t bytes) {
  return {pair(Platform::big_endian(bytes), local.key), big_endian<Platform>(local.address)};
}

template <class Platform>
GDAKI_INLINE void write(const QueuePair& qp, Ticket ticket, RemoteAddress to, LocalAddress from,
                        std::uint32_t bytes) {
  // A pointer with a count of 0 would mean 2 GiB, so an empty write has none.
  begin<Platform>(qp, ticket, kWrite, bytes == 0 ? 2 : 3, to).third = pointer<Platform>(from, bytes);
}

template <class Platform>
GDAKI_INLINE void fetch_add(const QueuePair& qp, Ticket ticket, RemoteAddress word, std::uint64_t value,
                            LocalAddress result) {
  Wqe& slot = begin<Platform>(qp, ticket, kFetchAdd, 4, word);
  slot.third = {big_endian<Platform>(value), 0};
  slot.fourth = pointer<Platform>(result, 8);
}

}  // namespace gdaki::wqe
