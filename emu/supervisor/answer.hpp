#pragma once

#include <functional>
#include <optional>

#include "emu/gpu/scheduling/marker.hpp"
#include "emu/protocol/protocol.hpp"
#include "emu/sim/descriptor.hpp"

namespace verbatim::supervisor {

// The reply to a request, and what the calling thread waits for before it gets it.
struct Answer {
  protocol::Reply reply{};
  Descriptor descriptor{};
  gpu::Marker awaited{};
  Time not_before{};
  // The thread only polls. It may go on sooner, and the clock does not move for its sake alone.
  bool polls = false;
  Time busy_until{};   // but a poller never goes on before this
  bool spins = false;  // its wait is only inferred, and so is never called a hang
  bool idles = false;  // it is a thread of the CUDA driver's, whose wait is never called a hang
  // Instead of a reply: the request is served again once the wait is over.
  std::optional<protocol::Request> again{};
  // Replaces `reply` once the wait is over.
  std::function<protocol::Reply()> finish{};
};

}  // namespace verbatim::supervisor
