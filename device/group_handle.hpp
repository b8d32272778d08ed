// The datapath's views of a Group and a Window (core/group.hpp). Pass both to kernels by value.
//
// A rail is one NIC of a rank. A lane is one of the queues to a peer, and lane n uses rail n % rails.
#pragma once

#include <cstdint>

#include "device/types.hpp"

namespace gdaki {

// This rank's queues to all ranks of a group. The handle is valid for as long as its Group exists.
struct GroupHandle {
  std::uint32_t rank;        // This rank's number.
  std::uint32_t size;        // The number of ranks.
  std::uint32_t lanes;       // The number of queues to each peer.
  std::uint32_t rails;       // The number of NICs that each rank uses.
  QueuePair* const* queues;  // Internal.

  // Returns a queue to the rank `peer`, which may be this rank.
  GDAKI_INLINE QueuePair& queue(std::uint32_t peer, std::uint32_t lane = 0) const {
    return *queues[peer * lanes + lane];
  }
};

// The addresses of a window on all ranks. Each NIC has its own keys, so ask for an address with the lane on
// which it will be used. The handle is valid for as long as its Window exists. The fields are internal.
struct WindowHandle {
  const LocalAddress* local_by_rail;
  const RemoteAddress* remote_by_peer_and_rail;
  std::uint32_t rails;

  // Returns the start of this rank's window.
  GDAKI_INLINE LocalAddress local(std::uint32_t lane = 0) const { return local_by_rail[lane % rails]; }
  // Returns the start of the window of the rank `peer`.
  GDAKI_INLINE RemoteAddress remote(std::uint32_t peer, std::uint32_t lane = 0) const {
    return remote_by_peer_and_rail[peer * rails + lane % rails];
  }
};

// A position in a window, on any rank and rail, for put_striped() and get_striped(). Write `window + offset`.
struct WindowOffset {
  WindowHandle window;
  std::uint64_t offset;
};
GDAKI_INLINE WindowOffset operator+(WindowHandle window, std::uint64_t offset) { return {window, offset}; }

}  // namespace gdaki
