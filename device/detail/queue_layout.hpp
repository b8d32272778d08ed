// The memory layout of a queue, and the initial contents of that memory. The control path and the emulator's
// `model` ranks use this header to build queues.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "device/detail/queue_pair.hpp"

namespace gdaki {

// A queue has two allocations. The NIC accesses the ring memory, which holds WQEs, CQEs, doorbell records,
// and a scratch word for unwanted results of atomics. Only threads access the state memory, which holds the
// QueuePair and the turn words (see TurnWord in queue_pair.hpp).
struct QueueLayout {
  std::size_t depth;
  std::size_t receive_depth;  // 0, or at least 4.
  std::size_t cq_alignment;
  bool has_own_send_cq = true;  // False if the send CQ is shared with other queues, and so lies elsewhere.

  // Byte offsets in the ring memory, in order. The NIC requires the receive ring at offset 0, and the send
  // ring directly after it.
  constexpr std::size_t send_ring_offset() const { return receive_depth * sizeof(WqeSegment); }
  constexpr std::size_t receive_record_offset() const {
    return send_ring_offset() + depth * kSegmentsPerSendSlot * sizeof(WqeSegment);
  }
  constexpr std::size_t send_record_offset() const { return receive_record_offset() + sizeof(std::uint32_t); }
  constexpr std::size_t send_cq_record_offset() const {
    return receive_record_offset() + kDoorbellRecordBytes;
  }
  constexpr std::size_t receive_cq_record_offset() const {
    return send_cq_record_offset() + kDoorbellRecordBytes;
  }
  constexpr std::size_t scratch_offset() const { return receive_cq_record_offset() + kDoorbellRecordBytes; }
  constexpr std::size_t send_cqes_offset() const {
    return round_up(scratch_offset() + sizeof(std::uint64_t), cq_alignment);
  }
  constexpr std::size_t receive_cqes_offset() const {
    return round_up(send_cqes_offset() + send_cq_depth() * sizeof(Cqe), cq_alignment);
  }
  constexpr std::size_t ring_bytes() const { return receive_cqes_offset() + receive_depth * sizeof(Cqe); }

  // The state memory starts with the QueuePair and its turn words. The receive queue's WorkQueue and its two
  // arrays of words follow at this offset.
  constexpr std::size_t receive_state_offset() const { return work_queue_bytes(depth); }
  constexpr std::size_t state_bytes() const {
    return receive_state_offset() + (receive_depth > 0 ? work_queue_bytes(2 * receive_depth) : 0);
  }

  constexpr std::size_t send_cq_depth() const { return has_own_send_cq ? depth : 0; }

 private:
  // A QP's doorbell record is a receive counter and then a send counter. A CQ's record has the same size.
  static constexpr std::size_t kDoorbellRecordBytes = 8;

  static constexpr std::size_t round_up(std::size_t value, std::size_t alignment) {
    return (value + alignment - 1) / alignment * alignment;
  }
  static constexpr std::size_t work_queue_bytes(std::size_t turn_words) {
    return round_up(kTurnWordsOffset + turn_words * sizeof(TurnWord), alignof(QueuePair));
  }
};

// Returns a pointer to the T that is `offset` bytes after `base`.
template <class T>
T* pointer_at(std::byte* base, std::size_t offset = 0) {
  return reinterpret_cast<T*>(base + offset);
}

// Returns the initial value of every CQE. A CQE of zeros would look like a completion of the first pass.
constexpr Cqe unwritten_cqe() {
  Cqe cqe{};
  cqe.counter_and_owner = kCqeInvalid << kCqeOpcodeShift | kCqeOwnerBit;
  return cqe;
}

// Initializes the CQs in ring memory, which must already be zeroed.
inline void initialize_rings(std::byte* rings, const QueueLayout& layout) {
  const Cqe unwritten = unwritten_cqe();
  for (std::size_t slot = 0; slot < layout.send_cq_depth(); ++slot)
    std::memcpy(rings + layout.send_cqes_offset() + slot * sizeof(Cqe), &unwritten, sizeof unwritten);
  for (std::size_t slot = 0; slot < layout.receive_depth; ++slot)
    std::memcpy(rings + layout.receive_cqes_offset() + slot * sizeof(Cqe), &unwritten, sizeof unwritten);
}

// Returns the initial state of the receive queue whose ring memory is at `rings`.
inline WorkQueue make_receive_queue(const QueueLayout& layout, std::byte* rings) {
  WorkQueue receives{};
  receives.wqes = pointer_at<WqeSegment>(rings);
  receives.cqes = pointer_at<Cqe>(rings, layout.receive_cqes_offset());
  receives.doorbell_record = pointer_at<std::uint32_t>(rings, layout.receive_record_offset());
  receives.slot_mask = static_cast<std::uint32_t>(layout.receive_depth - 1);
  return receives;
}

// Returns the initial QueuePair, to be stored at `state`. The caller adds the fields that depend on the NIC,
// such as the QP number and the doorbell.
inline QueuePair make_queue_pair(const QueueLayout& layout, std::byte* rings, std::byte* state) {
  QueuePair qp{};
  qp.wqes = pointer_at<WqeSegment>(rings, layout.send_ring_offset());
  if (layout.has_own_send_cq) qp.cqes = pointer_at<Cqe>(rings, layout.send_cqes_offset());
  qp.doorbell_record = pointer_at<std::uint32_t>(rings, layout.send_record_offset());
  qp.slot_mask = static_cast<std::uint32_t>(layout.depth - 1);
  qp.scratch.address = reinterpret_cast<std::uintptr_t>(rings + layout.scratch_offset());
  if (layout.receive_depth > 0)
    qp.receive_queue = pointer_at<WorkQueue>(state, layout.receive_state_offset());
  return qp;
}

// Returns the UDP source port of a connection. RoCEv2 lets the sender choose any port from 0xc000 up, as
// entropy for ECMP. The port's low 14 bits are a multiplicative hash of the two QP numbers.
constexpr std::uint16_t udp_source_port(std::uint32_t local_qp, std::uint32_t remote_qp) {
  constexpr std::uint32_t kFirstPort = 0xc000;
  constexpr std::uint32_t kHashBits = 14;
  // Any two large odd multipliers would do.
  const std::uint32_t hash = local_qp * 0x9e3779b1U + remote_qp * 0x85ebca6bU;
  return static_cast<std::uint16_t>(kFirstPort | hash >> (32 - kHashBits));
}

}  // namespace gdaki
