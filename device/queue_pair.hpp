// A connection to one peer, as the threads that drive it see it. All fields are internal.
//
// Every WQE fills one slot and asks for a CQE, and a work queue and its CQ have one depth. So ticket t, the
// count of WQEs before it, names a slot in each. Three counters only grow: completed <= ready <= reserved.
#pragma once

#include <cstdint>

#include "device/types.hpp"

namespace gdaki {

using Ticket = std::uint64_t;

inline constexpr std::uint64_t kLargestMessage = 1U << 30;

struct alignas(16) WqeSegment {
  BigEndian32 first;
  BigEndian32 second;
  BigEndian32 third;
  BigEndian32 fourth;
};
inline constexpr std::uint32_t kSendSegments = 4;  // in a send WQE; a receive WQE is one segment

struct Cqe {
  std::uint32_t unused[11];  // NOLINT(modernize-avoid-c-arrays): std::array is not available in kernels
  BigEndian32 bytes;
  std::uint32_t timestamp;
  std::uint32_t syndrome;  // in the top byte, as this machine reads it
  std::uint32_t opcode_and_qp;
  std::uint32_t counter_and_owner;  // the top byte holds the opcode and the owner bit
};

inline constexpr std::uint32_t kCqeResponderSend = 2;
inline constexpr std::uint32_t kCqeRequesterError = 13;
inline constexpr std::uint32_t kCqeResponderError = 14;
inline constexpr std::uint32_t kCqeInvalid = 15;

// Some of a peer's memory, which the threads reach with loads and stores at `here`.
struct Mapping {
  std::uint64_t base;
  std::uint64_t size;
  unsigned char* here;
};
inline constexpr std::uint32_t kMostMappings = 64;

enum QueueTrait : std::uint32_t {
  kSystemFences = 1,  // the rings, or the proxy's doorbell, are in host memory
  kBlueFlame = 2,
  kFlushesGets = 4,  // a CQE may become visible before the data of its read
  // No NIC takes part. The constants are then those of the peer's receive queue, for which the sender stands
  // in.
  kMapped = 8,
};

// An operation copies these once. The compiler would read them again after every atomic.
struct alignas(16) QueueConstants {
  WqeSegment* wqes;
  std::uint32_t mask;  // the depth, a power of two, less one
  BigEndian32 number;  // of the QP, shifted as in a control segment
  std::uint32_t traits;
  std::uint32_t cq_number;
  Cqe* cqes;
};

struct WorkQueue : QueueConstants {
  std::uint32_t* record;
  std::uint64_t* doorbell;
  Ticket reserved;
  Ticket ready;  // all WQEs before it have been filled
  Ticket completed;
};

// The work queue is the send queue.
struct QueuePair : WorkQueue {
  std::uint64_t error;   // a Status
  LocalAddress scratch;  // where the unwanted results of atomics go

  // Null if absent.
  WorkQueue* receives;
  QueuePair* companion;  // connected to itself; it waits on this CQ, and then adds to a counter
  const Mapping* mappings;
};

// A word for each slot lies so far behind the start of a work queue. One thread at a time may move `ready`
// and the record. While none does, the word of slot `ready` names `ready`, so each waiter spins on a word of
// its own.
//
// A receive queue has a second row of words: the first ticket of the lap that may use the slot. That keeps a
// CQE until its owner has read its length.
using Turn = std::uint32_t;
inline constexpr std::uint64_t kTurnsOffset = sizeof(QueuePair);

}  // namespace gdaki
