// Where the parts of a queue lie, and what they hold at first. For those who build queues; not public.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "device/queue_pair.hpp"

namespace gdaki {

// Offsets into two pieces of memory: the rings, which the NIC shares, and the state, which is the threads'
// own.
struct QueueLayout {
  std::size_t depth;
  std::size_t receive_depth;  // 0, or at least 4
  std::size_t cq_alignment;
  bool own_send_cq = true;

  // The NIC wants the receive ring first, and the send ring right behind it.
  constexpr std::size_t send_ring() const { return receive_depth * sizeof(WqeSegment); }
  constexpr std::size_t receive_record() const {
    return send_ring() + depth * kSendSegments * sizeof(WqeSegment);
  }
  constexpr std::size_t send_record() const { return receive_record() + 4; }
  constexpr std::size_t send_cq_record() const { return receive_record() + 8; }
  constexpr std::size_t receive_cq_record() const { return receive_record() + 16; }
  constexpr std::size_t scratch() const { return receive_record() + 24; }
  constexpr std::size_t send_cqes() const { return aligned(scratch() + 8); }
  constexpr std::size_t send_cq_depth() const { return own_send_cq ? depth : 0; }
  constexpr std::size_t receive_cqes() const { return aligned(send_cqes() + send_cq_depth() * sizeof(Cqe)); }
  constexpr std::size_t ring_bytes() const { return receive_cqes() + receive_depth * sizeof(Cqe); }

  // The QueuePair comes first.
  constexpr std::size_t receive_state() const { return state_of(depth); }
  constexpr std::size_t state_bytes() const {
    return receive_state() + (receive_depth > 0 ? state_of(2 * receive_depth) : 0);
  }

  static constexpr std::size_t state_of(std::size_t words) {
    return (kTurnsOffset + words * sizeof(Turn) + alignof(QueuePair) - 1) / alignof(QueuePair) *
           alignof(QueuePair);
  }
  constexpr std::size_t aligned(std::size_t offset) const {
    return (offset + cq_alignment - 1) / cq_alignment * cq_alignment;
  }
};

template <class T>
T* place(std::byte* base, std::size_t offset) {
  return reinterpret_cast<T*>(base + offset);
}

// Zeros would pass for a completion of the first lap.
constexpr Cqe unwritten_cqe() {
  Cqe cqe{};
  cqe.counter_and_owner = kCqeInvalid << 28 | 1U << 24;
  return cqe;
}

// `image` is zeroed.
inline void format_rings(std::byte* image, const QueueLayout& layout) {
  const Cqe unwritten = unwritten_cqe();
  for (std::size_t slot = 0; slot < layout.send_cq_depth(); ++slot)
    std::memcpy(image + layout.send_cqes() + slot * sizeof(Cqe), &unwritten, sizeof unwritten);
  for (std::size_t slot = 0; slot < layout.receive_depth; ++slot)
    std::memcpy(image + layout.receive_cqes() + slot * sizeof(Cqe), &unwritten, sizeof unwritten);
}

inline WorkQueue describe_receives(const QueueLayout& layout, std::byte* rings) {
  WorkQueue receives{};
  receives.wqes = place<WqeSegment>(rings, 0);
  receives.cqes = place<Cqe>(rings, layout.receive_cqes());
  receives.record = place<std::uint32_t>(rings, layout.receive_record());
  receives.mask = static_cast<std::uint32_t>(layout.receive_depth - 1);
  return receives;
}

// What the threads will find at `state`. The caller adds what the NIC has decided.
inline QueuePair describe_queue(const QueueLayout& layout, std::byte* rings, std::byte* state) {
  QueuePair qp{};
  qp.wqes = place<WqeSegment>(rings, layout.send_ring());
  if (layout.own_send_cq) qp.cqes = place<Cqe>(rings, layout.send_cqes());
  qp.record = place<std::uint32_t>(rings, layout.send_record());
  qp.mask = static_cast<std::uint32_t>(layout.depth - 1);
  qp.scratch.address = reinterpret_cast<std::uintptr_t>(rings + layout.scratch());
  if (layout.receive_depth > 0) qp.receives = place<WorkQueue>(state, layout.receive_state());
  return qp;
}

// RoCEv2 leaves the UDP source port to the sender, as entropy for ECMP, in the range from 0xc000 on.
constexpr std::uint16_t udp_source_port(std::uint32_t local_qp, std::uint32_t remote_qp) {
  return static_cast<std::uint16_t>(0xc000 | (local_qp * 0x9e3779b1U + remote_qp * 0x85ebca6bU) >> 18);
}

}  // namespace gdaki
