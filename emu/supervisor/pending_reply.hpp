// The reply to a thread's request, held until the thread may continue. A thread blocks until it gets its
// reply, so holding the reply back is how the simulator makes a thread wait.
#pragma once

#include <functional>
#include <optional>

#include "emu/gpu/scheduling/marker.hpp"
#include "emu/protocol/protocol.hpp"
#include "emu/sim/descriptor.hpp"

namespace verbatim::supervisor {

struct PendingReply {
  protocol::Reply reply{};
  Descriptor descriptor{};  // sent along with the reply, if it is open

  // The reply is sent once this GPU work has finished and the simulated clock has reached `due_at`.
  gpu::Marker awaited_gpu_work{};
  Time due_at{};

  // The thread is polling. It gets its reply before `due_at` if something happens in its process, and the
  // clock does not advance only to reach its `due_at`.
  bool is_poll = false;
  // A polling thread never continues before this time, which is when its earlier posts and polls end.
  Time busy_until{};
  // The poll was inferred from a loop over ibv_poll_cq. The loop may end by itself, so it is never a hang.
  bool is_cq_poll = false;
  // The thread belongs to the CUDA driver and has nothing to do. Its wait is never a hang.
  bool is_idle_driver_thread = false;

  // If this is set, no reply is sent when the wait is over. This request is served again instead.
  std::optional<protocol::Request> request_to_retry{};
  // If this is set, it is called when the wait is over, and its result replaces `reply`.
  std::function<protocol::Reply()> make_reply{};
};

}  // namespace verbatim::supervisor
