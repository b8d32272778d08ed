// A send queue with its completion queue, as the threads that drive it see it.
//
// Every WQE fills one basic block and asks for a CQE, and both rings have one depth. So ticket t, the count
// of WQEs before it, names a slot in each. Three counters only grow: completed <= ready <= reserved.
#pragma once

#include <cstddef>
#include <cstdint>

#include "device/types.hpp"

namespace gdaki {

using Ticket = std::uint64_t;

struct alignas(16) WqeSegment {
  std::uint64_t low;
  std::uint64_t high;
};

struct Wqe {
  WqeSegment control;
  WqeSegment remote;
  WqeSegment third;
  WqeSegment fourth;
};

struct Cqe {
  std::uint32_t unused[13];  // NOLINT(modernize-avoid-c-arrays): std::array is not available in kernels
  std::uint32_t syndrome;    // in the top byte, as this machine reads it
  std::uint32_t opcode_and_qp;
  std::uint32_t counter_and_owner;  // the top byte holds the opcode and the owner bit
};

inline constexpr std::uint32_t kCqeRequester = 0;
inline constexpr std::uint32_t kCqeInvalid = 0xf;

struct QueuePair {
  Wqe* wqes;
  Cqe* cqes;
  std::uint32_t* send_record;
  std::uint64_t* doorbell;
  LocalAddress scratch;  // where the unwanted results of atomics go
  std::uint32_t number;
  std::uint32_t depth;  // a power of two

  Ticket reserved;
  Ticket ready;  // the NIC has been told of all before it
  Ticket completed;
  std::uint64_t error;  // a Status
};

// The parts of one queue's memory, as offsets. The send ring comes first, because it must start a page.
struct QueueLayout {
  std::size_t depth;

  constexpr std::size_t records() const { return depth * sizeof(Wqe); }
  constexpr std::size_t cq_record() const { return records() + 8; }
  constexpr std::size_t scratch() const { return records() + 16; }
  constexpr std::size_t state() const { return records() + 64; }
  constexpr std::size_t cqes(std::size_t alignment) const {
    return (state() + sizeof(QueuePair) + alignment - 1) / alignment * alignment;
  }
  constexpr std::size_t size(std::size_t alignment) const { return cqes(alignment) + depth * sizeof(Cqe); }
};

// RoCEv2 leaves the UDP source port to the sender, as entropy for ECMP, in the range from 0xc000 on.
constexpr std::uint16_t udp_source_port(std::uint32_t local_qp, std::uint32_t remote_qp) {
  return static_cast<std::uint16_t>(0xc000 | (local_qp * 0x9e3779b1U + remote_qp * 0x85ebca6bU) >> 18);
}

}  // namespace gdaki
