// The loop that runs a plan (workloads/plan.hpp) in a rank's process, shared by the CPU runner and the GPU
// kernel. The Executor posts and polls, but it delegates to this loop each step that touches payload memory.
// The loop has three parts:
//
//   1. One thread calls run_until_delegated, which drives the Executor until it delegates a step.
//   2. All workers call run_memory_step. On the GPU, the workers are the threads of a block.
//   3. The first thread calls finish_memory_step.
#pragma once

#include "device/gdaki.hpp"
#include "rank/runner.hpp"
#include "workloads/executor.hpp"
#include "workloads/payload.hpp"

namespace verbatim::rank {

// Only one thread posts and polls, so the queues need no protection from other threads.
struct Platform : gdaki::detail::Platform<gdaki::Sharing::kExclusive> {
  GDAKI_INLINE static std::uint64_t now_ns() { return gdaki::detail::now_ns(); }
};

// Times the flows on hardware: it records when each flow's last WQE completes, or when the flow fails.
struct FlowTimer {
  std::uint32_t flow_end_count;  // 0 turns the timer off

  // Records the end of each flow that has finished or failed since the last call. Returns whether any flow
  // has started and has not yet finished.
  GDAKI_INLINE bool poll(const workloads::BoundPlan& plan, const workloads::Executor& executor) const {
    Platform platform;
    bool has_flow_in_flight = false;
    for (workloads::FlowEndState* flow_end = plan.flow_ends; flow_end != plan.flow_ends + flow_end_count;
         ++flow_end) {
      if (!flow_end->has_started || flow_end->path != workloads::Path::kNic || flow_end->has_end_time)
        continue;
      const gdaki::step::Queue queue(platform, *flow_end->qp);
      const gdaki::Status status = queue.resolve_error(queue.poll_completed(queue.ready()));
      if (status == gdaki::Status::kPending ||
          (status == gdaki::Status::kOk && queue.ready() < flow_end->total_wqes)) {
        has_flow_in_flight = true;
        continue;
      }
      flow_end->has_end_time = true;
      plan.outcomes.flows[flow_end->flow].end_ns = executor.elapsed_ns(platform);
      plan.outcomes.flows[flow_end->flow].syndrome = static_cast<std::uint8_t>(status);
    }
    return has_flow_in_flight;
  }
};

inline FlowTimer make_flow_timer(const Task& task) {
  return {task.must_time_flows ? static_cast<std::uint32_t>(task.flow_ends.size()) : 0};
}

// Whether a delegated step compares a buffer with its expected contents. The Executor delegates a
// kWaitAllSignals step only if that step has a buffer to check.
GDAKI_INLINE bool is_check(const workloads::Step& step) {
  return step.kind == workloads::Step::Kind::kCheck || step.kind == workloads::Step::Kind::kWaitAllSignals;
}

// Returns the stream whose next step the Executor has delegated, or null when the plan has ended.
GDAKI_INLINE workloads::StreamState* run_until_delegated(const workloads::BoundPlan& plan,
                                                         workloads::Executor& executor, FlowTimer timer) {
  // While one stream sleeps and another waits for the NIC or a peer, the loop wakes at least this often. A
  // shorter sleep notices the NIC or the peer sooner, but polls more often.
  constexpr std::uint64_t kMaxSleepWhilePollingNs = 1000;
  Platform platform;
  while (true) {
    const workloads::Progress progress = executor.advance(platform);
    bool has_flow_in_flight = timer.poll(plan, executor);
    // Checks come after all posts. They wait until the timer has seen the last completion, because a long
    // check would make that completion seem late.
    while (has_flow_in_flight && progress.delegated != nullptr &&
           is_check(plan.steps[progress.delegated->next_step])) {
      has_flow_in_flight = timer.poll(plan, executor);
      gdaki::detail::idle();
    }
    if (progress.is_done || progress.delegated != nullptr) return progress.delegated;

    if (has_flow_in_flight || progress.wake_ns == workloads::Progress::kNoWakeTime) {
      gdaki::detail::idle();
    } else if (const std::uint64_t now_ns = executor.elapsed_ns(platform); now_ns < progress.wake_ns) {
      const bool must_wake_to_poll =
          progress.is_polling && progress.wake_ns - now_ns > kMaxSleepWhilePollingNs;
      gdaki::detail::sleep_ns(must_wake_to_poll ? kMaxSleepWhilePollingNs : progress.wake_ns - now_ns);
    }
  }
}

// Does one worker's share of a step. If the step is a check, it returns the number of wrong bytes found.
GDAKI_INLINE std::uint64_t run_memory_step(const workloads::BoundPlan& plan, const workloads::Step& step,
                                           std::uint32_t worker, std::uint32_t worker_count) {
  using Kind = workloads::Step::Kind;
  const auto local = [&](std::uint64_t offset) {
    return gdaki::pointer<std::uint64_t>(plan.memory + offset);
  };
  const workloads::PayloadPattern pattern{.first_word = step.from, .factor = step.factor};
  if (is_check(step))
    return workloads::count_wrong_bytes(local(step.to), step.amount, pattern, worker, worker_count);
  if (step.kind == Kind::kFill) {
    workloads::fill_payload(local(step.to), step.amount, pattern, worker, worker_count);
  } else if (step.kind == Kind::kAdd) {
    workloads::add_payload(local(step.to), local(step.from), step.amount, worker, worker_count);
  } else {
    // The step is either a local copy, or a put over NVLink, which is a copy into the peer's mapped memory.
    const std::uint64_t base =
        step.kind == Kind::kCopy ? plan.memory.address : plan.flow_ends[step.index].remote_data.address;
    workloads::copy_payload(gdaki::pointer<std::uint64_t>({base + step.to, {}}), local(step.from),
                            step.amount, worker, worker_count);
  }
  return 0;
}

// Records the result of a check, or sends the signal of a put over NVLink. All workers must have returned
// from run_memory_step.
GDAKI_INLINE void finish_memory_step(const workloads::BoundPlan& plan, workloads::Executor& executor,
                                     workloads::StreamState& stream, std::uint64_t wrong_bytes) {
  using Kind = workloads::Step::Kind;
  const workloads::Step& step = plan.steps[stream.next_step];
  Platform platform;
  if (is_check(step)) {
    plan.outcomes.checks[step.check].wrong_bytes = wrong_bytes;
    plan.outcomes.checks[step.check].is_done = true;
  } else if (step.kind == Kind::kPutSignal || step.kind == Kind::kSignal) {
    Platform::fence(/*system_scope=*/true);  // the peer must see the payload before the signal
    auto* const peer_signal =
        gdaki::pointer<std::uint64_t>({plan.flow_ends[step.index].remote_signal.address, {}});
    gdaki::detail::system_fetch_add(peer_signal, std::uint64_t{1});
  }
  executor.finish_delegated_step(platform, stream);
}

}  // namespace verbatim::rank
