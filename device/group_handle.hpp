// A rank's queues to all ranks, and their windows, as the datapath sees them. Both are passed by value.
#pragma once

#include <cstdint>

#include "device/queue_pair.hpp"

namespace gdaki {

struct GroupHandle {
  std::uint32_t rank;
  std::uint32_t size;
  std::uint32_t lanes;  // queues to each peer; lane n uses rail n % rails
  std::uint32_t rails;
  QueuePair* const* queues;  // internal

  GDAKI_INLINE QueuePair& queue(std::uint32_t peer, std::uint32_t lane = 0) const {
    return *queues[peer * lanes + lane];
  }
};

// Each NIC has its own keys, so an address is good only on its lane's rail. The fields are internal.
struct WindowHandle {
  const LocalAddress* locals;
  const RemoteAddress* remotes;
  std::uint32_t rails;

  GDAKI_INLINE LocalAddress local(std::uint32_t lane = 0) const { return locals[lane % rails]; }
  GDAKI_INLINE RemoteAddress remote(std::uint32_t peer, std::uint32_t lane = 0) const {
    return remotes[peer * rails + lane % rails];
  }
};

// A place in a window.
struct WindowOffset {
  WindowHandle window;
  std::uint64_t offset;
};
GDAKI_INLINE WindowOffset operator+(WindowHandle window, std::uint64_t offset) { return {window, offset}; }

}  // namespace gdaki
