// The contents of a QueuePair: the state of one connection, as kernels or host threads see it. Users treat a
// QueuePair as opaque.
//
// Every WQE fills one slot of its work queue and requests a CQE, and a work queue has the same depth as its
// CQ. One number therefore identifies both a WQE's slot and its CQE's slot: the ticket, which is the number
// of WQEs posted before it. A pass is one trip around a ring.
#pragma once

#include <cstdint>

#include "device/types.hpp"

namespace gdaki {

// Sixteen bytes of a WQE, as four words. Their meaning depends on the kind of segment: see
// device/detail/wqe_segments.hpp.
struct alignas(16) WqeSegment {
  BigEndian32 first;
  BigEndian32 second;
  BigEndian32 third;
  BigEndian32 fourth;
};
// A slot of the send queue is one 64-byte basic block. A slot of the receive queue is one segment.
inline constexpr std::uint32_t kSegmentsPerSendSlot = 4;

// rdma-core's mlx5_cqe64. The last three words are as a little-endian processor loads them, without a swap.
struct Cqe {
  std::uint32_t unused[11];  // NOLINT(modernize-avoid-c-arrays): std::array is not available in kernels
  BigEndian32 byte_count;
  std::uint32_t timestamp;
  std::uint32_t syndrome;  // In an error CQE, the top byte is the syndrome.
  std::uint32_t opcode_and_qp;
  std::uint32_t counter_and_owner;  // The top byte is op_own: the CQE's opcode and the owner bit.
};

inline constexpr std::uint32_t kCqeSyndromeShift = 24;   // In Cqe::syndrome.
inline constexpr std::uint32_t kCqeOpcodeShift = 28;     // In Cqe::counter_and_owner.
inline constexpr std::uint32_t kCqeOwnerBit = 1U << 24;  // Set on odd passes over the CQ.

// CQE opcodes.
inline constexpr std::uint32_t kCqeRequester = 0;
inline constexpr std::uint32_t kCqeResponderSend = 2;
inline constexpr std::uint32_t kCqeRequesterError = 13;
inline constexpr std::uint32_t kCqeResponderError = 14;
inline constexpr std::uint32_t kCqeInvalid = 15;

// A Window (core/group.hpp) of a peer that this rank reaches with loads and stores, on the transports `self`
// and `peer`.
struct Mapping {
  std::uint64_t remote_base;  // The window's address in the peer's address space.
  std::uint64_t size;
  unsigned char* local_base;  // The window's address in this rank's address space.
};
inline constexpr std::uint32_t kMaxMappings = 64;  // An arbitrary limit on a group's windows.

// The bits of QueueConstants::flags.
enum QueueFlag : std::uint32_t {
  // Fences need system scope, because the rings or the proxy's doorbell are in host memory.
  kNeedsSystemFences = 1,
  // A single WQE is copied to the doorbell register.
  kUsesBlueFlame = 2,
  // A CQE can become visible before the data of its read or atomic, so a DUMP WQE must follow those. See
  // fill_dump() in device/wqe.hpp.
  kNeedsDumpAfterRead = 4,
  // The transport is `self` or `peer`, and no NIC takes part. The WorkQueue part of the QueuePair then
  // describes the peer's receive queue, which the sender consumes in place of a NIC.
  kIsMapped = 8,
};

// The fields of a work queue that never change. Each operation copies them once, because the compiler would
// otherwise load them again after every atomic.
struct alignas(16) QueueConstants {
  WqeSegment* wqes;
  std::uint32_t slot_mask;        // The depth, which is a power of two, minus one.
  BigEndian32 shifted_qp_number;  // The QP number shifted left by 8 bits, as a control segment holds it.
  std::uint32_t flags;            // A set of QueueFlag bits.
  std::uint32_t cq_number;
  Cqe* cqes;
};

// A send queue or a receive queue. Its three counters only grow, and completed <= ready <= reserved.
struct WorkQueue : QueueConstants {
  std::uint32_t* doorbell_record;
  std::uint64_t* doorbell;
  Ticket reserved;   // Every earlier ticket has been given to a thread.
  Ticket ready;      // Every earlier WQE has been filled.
  Ticket completed;  // Every earlier WQE is known to have completed.
};

// A connection to one peer. The WorkQueue base is its send queue.
struct QueuePair : WorkQueue {
  std::uint64_t error;   // The Status with which the queue failed, or kOk.
  LocalAddress scratch;  // Receives the results of atomics that the caller does not want.

  // Each of these pointers is null if the queue lacks the feature.
  WorkQueue* receive_queue;
  QueuePair* companion;     // For count(): a loopback QP that waits on this QP's CQ, and then adds.
  const Mapping* mappings;  // On a mapped transport: a table of kMaxMappings entries.
};

// Threads that share a work queue take turns, in ticket order, to advance `ready` and the doorbell record.
// Each slot has one TurnWord, so that every waiting thread spins on a different word. While no thread is in
// its turn, the word of the slot of `ready` offers the turn to the ticket `ready`.
//
// A receive queue has a second array of words after the first. Each holds the first ticket of the pass that
// may use the slot, which keeps a CQE from being overwritten until its owner has read the message's length.
using TurnWord = std::uint32_t;
// The array of TurnWords starts this many bytes after the start of its WorkQueue.
inline constexpr std::uint64_t kTurnWordsOffset = sizeof(QueuePair);

}  // namespace gdaki
