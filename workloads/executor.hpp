// The Executor runs one rank's plan (plan.hpp), using the non-blocking steps of gdaki's datapath. The same
// code runs in a kernel, on a host thread and in a `model` rank, which lives inside the simulator. Each of
// those callers supplies a Platform (loads, stores, fences, the doorbell and a clock), decides how to wait,
// and carries out the steps that touch payload memory.
#pragma once

#include <cstdint>

#include "workloads/flow_end_state.hpp"
#include "workloads/plan.hpp"

namespace verbatim::workloads {

// A plan together with the rank's queues and memory, as plain pointers that a kernel can use. The Executor
// modifies the arrays that they point to.
struct BoundPlan {
  Step* steps;
  StreamState* streams;
  std::uint32_t stream_count;
  FlowEndState* flow_ends;
  gdaki::LocalAddress memory;  // the start of the payload memory
  Outcomes outcomes;
};

// Says why Executor::advance has returned, and so what its caller should wait for.
struct Progress {
  static constexpr std::uint64_t kNoWakeTime = UINT64_MAX;

  bool is_done = true;
  bool is_polling = false;              // a stream waits for the NIC or a peer to write something
  std::uint64_t wake_ns = kNoWakeTime;  // the earliest time at which a sleeping stream can continue
  // If set, the caller must carry out this stream's next step and then call Executor::finish_delegated_step.
  // Steps on payload memory and stores over NVLink are delegated in this way.
  StreamState* delegated = nullptr;
};

class Executor {
 public:
  // All times count from `epoch_ns` on the platform's clock.
  GDAKI_INLINE Executor(const BoundPlan& plan, std::uint64_t epoch_ns) : plan_(plan), epoch_ns_(epoch_ns) {}

  // Runs steps until every stream has ended or must wait, or until a step is delegated. A flow that fails
  // does not stop the others; its error stays in its CQ.
  template <class Platform>
  GDAKI_INLINE Progress advance(Platform& platform) {
    while (true) {
      Progress progress;
      // An unfinished stream may be waiting for a later one, so it is tried again if a later one advances.
      bool needs_another_pass = false;
      for (StreamState* stream = plan_.streams; stream != plan_.streams + plan_.stream_count; ++stream) {
        while (stream->next_step != stream->end_step && !stream->is_delegated &&
               try_step(platform, *stream, progress)) {
          needs_another_pass = needs_another_pass || !progress.is_done;
          ++stream->next_step;
        }
        progress.is_done = progress.is_done && stream->next_step == stream->end_step;
        if (progress.delegated != nullptr) return progress;
      }
      if (!needs_another_pass) return progress;
    }
  }

  template <class Platform>
  GDAKI_INLINE void finish_delegated_step(Platform& platform, StreamState& stream) {
    const Step& step = plan_.steps[stream.next_step++];
    stream.is_delegated = false;
    // This range is kPut, kPutSignal and kSignal, which are delegated only on a flow over NVLink.
    const bool was_nvlink_store = step.kind >= Kind::kPut && step.kind <= Kind::kSignal;
    if (was_nvlink_store) outcome_of(plan_.flow_ends[step.index]).end_ns = elapsed_ns(platform);
  }

  template <class Platform>
  GDAKI_INLINE std::uint64_t elapsed_ns(Platform& platform) const {
    return platform.now_ns() - epoch_ns_;
  }

 private:
  using Kind = Step::Kind;
  // How many consecutive kWaitAllSignals and kFlushAll steps are polled at a time. The value is arbitrary. It
  // bounds the cost of one poll in a rank with many flows.
  static constexpr std::uint32_t kMaxPolledFlows = 64;
  // A long series of datagrams rings the doorbell this often, so that the NIC can start before the series has
  // been filled. A larger value saves doorbells, but makes the NIC start later.
  static constexpr std::uint32_t kDatagramsPerDoorbell = 16;

  GDAKI_INLINE FlowOutcome& outcome_of(const FlowEndState& flow_end) const {
    return plan_.outcomes.flows[flow_end.flow];
  }

  // Passes the stream's next step to the caller. Returns false, because the step has not finished yet.
  GDAKI_INLINE static bool delegate(StreamState& stream, Progress& progress) {
    stream.is_delegated = true;
    progress.delegated = &stream;
    return false;
  }

  // Returns true once `time_ns` has been reached. Until then, it asks the caller to wake up at that time.
  template <class Platform>
  GDAKI_INLINE bool try_sleep_until(Platform& platform, std::uint64_t time_ns, Progress& progress) const {
    if (elapsed_ns(platform) >= time_ns) return true;
    if (time_ns < progress.wake_ns) progress.wake_ns = time_ns;
    return false;
  }

  // Attempts the stream's next step. Like each try_ function here, it returns whether the step has finished.
  template <class Platform>
  GDAKI_INLINE bool try_step(Platform& platform, StreamState& stream, Progress& progress) {
    const Step& step = plan_.steps[stream.next_step];
    switch (step.kind) {
      case Kind::kDelay: return try_sleep_until(platform, stream.origin_ns + step.amount, progress);
      case Kind::kResetOrigin: stream.origin_ns = elapsed_ns(platform); return true;
      case Kind::kCompute:
        if (stream.compute_end_ns == 0) stream.compute_end_ns = elapsed_ns(platform) + step.amount;
        if (!try_sleep_until(platform, stream.compute_end_ns, progress)) return false;
        stream.compute_end_ns = 0;
        return true;
      case Kind::kWaitForStream: {
        const StreamState& awaited = plan_.streams[step.index];
        return awaited.next_step - awaited.first_step >= step.amount;
      }
      case Kind::kBeginPart: plan_.outcomes.parts[step.index].start_ns = elapsed_ns(platform); return true;
      case Kind::kEndPart:
        plan_.outcomes.parts[step.index].end_ns = elapsed_ns(platform);
        plan_.outcomes.parts[step.index].has_ended = true;
        return true;
      case Kind::kAdd:
      case Kind::kCopy:
      case Kind::kFill:
      case Kind::kCheck: return delegate(stream, progress);
      default: break;
    }
    if (try_flow_step(platform, stream, progress)) return true;
    progress.is_polling = true;
    return false;
  }

  template <class Platform>
  GDAKI_INLINE bool try_flow_step(Platform& platform, StreamState& stream, Progress& progress) {
    const Step& step = plan_.steps[stream.next_step];
    FlowEndState& flow_end = plan_.flow_ends[step.index];
    if (step.kind == Kind::kWaitSignals) return platform.acquire(flow_end.signal) >= step.amount;
    if (step.kind == Kind::kFlush)
      return completion_status(platform, flow_end, step.amount) != gdaki::Status::kPending;
    if (step.kind == Kind::kWaitAllSignals || step.kind == Kind::kFlushAll) {
      // After the swap, `step` refers to the step whose flow has finished. If that step also checks a buffer,
      // it is delegated, and is not finished yet.
      return swap_in_finished_flow(platform, stream) &&
             (step.check == kNoCheck || delegate(stream, progress));
    }
    if (!flow_end.has_started) outcome_of(flow_end).start_ns = elapsed_ns(platform);
    flow_end.has_started = true;
    if (flow_end.path == Path::kNvlink) return delegate(stream, progress);
    return step.kind == Kind::kSwitchSum ? try_switch_sum(platform, flow_end, step)
                                         : try_post(platform, flow_end, step);
  }

  // The status of the flow's first `wqes` WQEs.
  template <class Platform>
  GDAKI_INLINE static gdaki::Status completion_status(Platform& platform, const FlowEndState& flow_end,
                                                      gdaki::Ticket wqes) {
    if (flow_end.path != Path::kNic) return gdaki::Status::kOk;
    const gdaki::step::Queue queue(platform, *flow_end.qp);
    // A queue that has failed skips its later posts, so it may hold fewer than `wqes` WQEs.
    return queue.poll_completed(wqes < queue.ready() ? wqes : queue.ready());
  }

  // Posts the step's WQEs if the send queue has room. On a queue that has failed, the step is skipped. A put
  // needs no fence before its signal, because an RC QP executes a write and a following atomic in order.
  template <class Platform>
  GDAKI_INLINE bool try_post(Platform& platform, const FlowEndState& flow_end, const Step& step) const {
    namespace low = gdaki::low;
    const gdaki::step::Queue queue(platform, *flow_end.qp);
    const std::uint32_t wqe_count = step.kind == Kind::kPutSignal ? 2 : 1;
    const auto bytes = static_cast<std::uint32_t>(step.amount);
    gdaki::Ticket first_ticket = 0;
    const gdaki::Status reservation = queue.try_reserve(wqe_count, first_ticket);
    if (reservation != gdaki::Status::kOk) return reservation != gdaki::Status::kPending;

    if (step.kind == Kind::kGet) {
      low::fill_get(queue, first_ticket, plan_.memory + step.to, flow_end.remote_data + step.from, bytes);
    } else if (step.kind == Kind::kPut || step.kind == Kind::kPutSignal) {
      low::fill_put(queue, first_ticket, flow_end.remote_data + step.to, plan_.memory + step.from, bytes);
    }
    if (step.kind != Kind::kGet && step.kind != Kind::kPut) {
      // An atomic that is not a signal goes to the word after the signal counter.
      low::fill_fetch_add(queue, first_ticket + wqe_count - 1,
                          flow_end.remote_signal + (step.kind == Kind::kAtomic ? sizeof *flow_end.signal : 0),
                          std::uint64_t{1}, flow_end.qp->scratch);
    }
    queue.submit(first_ticket, wqe_count);
    return true;
  }

  // Sends the buffer in datagrams and receives a sum for each. `flow_end.window` limits the datagrams in
  // flight, so that the switches do not run out of room for unfinished sums. The Ticket values here count
  // datagrams, not WQEs, and `multicast.done` is the number of this step's first datagram.
  template <class Platform>
  GDAKI_INLINE bool try_switch_sum(Platform& platform, const FlowEndState& flow_end, const Step& step) const {
    gdaki::step::ReductionMember& multicast = *flow_end.multicast;
    const std::uint32_t& datagram_bytes = step.factor;
    const gdaki::Ticket step_end = multicast.done + (step.amount + datagram_bytes - 1) / datagram_bytes;
    gdaki::step::collect_answers(platform, *flow_end.qp, multicast);
    const gdaki::Ticket window_end = multicast.answered + flow_end.window;
    const gdaki::Ticket limit = window_end < step_end ? window_end : step_end;
    while (multicast.sent < limit) {
      const std::uint64_t offset = (multicast.sent - multicast.done) * datagram_bytes;
      const std::uint64_t bytes =
          step.amount - offset < datagram_bytes ? step.amount - offset : datagram_bytes;
      gdaki::step::fill_reduction_datagram(gdaki::step::Queue(platform, *flow_end.qp), multicast,
                                           plan_.memory + step.to + offset, plan_.memory + step.from + offset,
                                           static_cast<std::uint32_t>(bytes));
      if (multicast.sent == limit || multicast.sent % kDatagramsPerDoorbell == 0)
        gdaki::step::submit_reduction_datagrams(platform, *flow_end.qp, multicast);
    }
    if (multicast.answered < step_end) return false;
    multicast.done = step_end;
    outcome_of(flow_end).end_ns = elapsed_ns(platform);
    outcome_of(flow_end).has_arrived = true;
    outcome_of(flow_end).has_completed = true;
    return true;
  }

  // Searches the stream's upcoming kWaitAllSignals and kFlushAll steps for one whose flow has finished. If
  // there is one, it is swapped with the stream's next step, and the result is true.
  template <class Platform>
  GDAKI_INLINE bool swap_in_finished_flow(Platform& platform, const StreamState& stream) const {
    Step* const front = plan_.steps + stream.next_step;
    for (Step* step = front; step != plan_.steps + stream.end_step && step != front + kMaxPolledFlows;
         ++step) {
      if (step->kind != Kind::kWaitAllSignals && step->kind != Kind::kFlushAll) break;
      const FlowEndState& flow_end = plan_.flow_ends[step->index];
      if (step->kind == Kind::kWaitAllSignals) {
        if (platform.acquire(flow_end.signal) < flow_end.total_signals) continue;
        outcome_of(flow_end).has_arrived = true;
      } else {
        const gdaki::Status status = completion_status(platform, flow_end, flow_end.total_wqes);
        if (status == gdaki::Status::kPending) continue;
        outcome_of(flow_end).has_completed = status == gdaki::Status::kOk;
      }
      const Step finished = *step;
      *step = *front;
      *front = finished;
      return true;
    }
    return false;
  }

  BoundPlan plan_;
  std::uint64_t epoch_ns_;
};

}  // namespace verbatim::workloads
