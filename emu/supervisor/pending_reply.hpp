// The reply to a thread's request, held until the thread may continue. A thread blocks until it gets its
// reply, so holding the reply back is how the simulator makes a thread wait.
#pragma once

#include <functional>
#include <optional>

#include "emu/gpu/scheduling/marker.hpp"
#include "emu/protocol/protocol.hpp"
#include "emu/sim/file_descriptor.hpp"

namespace verbatim::supervisor {

struct PendingReply {
  protocol::Reply reply{};
  FileDescriptor descriptor{};  // if it is open, the process receives a copy along with the reply

  // The reply is sent once this GPU work has finished and the simulated clock has reached `due_at`.
  gpu::Marker awaited_gpu_work{};
  Time due_at{};

  // The call is a poll, by which a thread says that it is busy-waiting: a sched_yield, a loop over a CQ or a
  // clock, or a CUDA query that found its work unfinished. The thread gets its reply before `due_at` if the
  // hardware writes to its process or the process rings a doorbell. The simulated clock does not advance
  // merely to reach a poll's `due_at`.
  bool is_poll = false;
  // The thread never continues before this simulated time. It is set only for a CQ poll, from
  // Process::busy_until.
  Time busy_until{};
  // The poll was inferred from a loop over ibv_poll_cq or, under `--clock simulated`, over a clock. The loop
  // may end by itself, so it is never a hang.
  bool is_cq_poll = false;
  // The thread is the CUDA driver's own, and waits for a host function to run. That wait is never a hang.
  bool is_idle_driver_thread = false;

  // If this is set, no reply is sent when the wait is over. This request is served again instead.
  std::optional<protocol::Request> request_to_retry{};
  // If this is set, it is called when the wait is over, and its result replaces `reply`.
  std::function<protocol::Reply()> make_reply{};
};

}  // namespace verbatim::supervisor
