#pragma once

#include <memory>
#include <span>
#include <vector>

#include "device/gdaki.hpp"
#include "workloads/executor.hpp"
#include "workloads/payload.hpp"

namespace verbatim::rank {

// A plan, with the queues and the memory that it runs on.
struct Task {
  workloads::Plan plan;
  std::vector<workloads::Channel> channels;
  gdaki::LocalAddress memory;
  workloads::Outcomes outcomes;
  std::span<std::byte> outcome_bytes;
  bool times_flows = false;  // under the emulator, the NICs do
};

// Who executes a rank's plan: a kernel or the calling thread.
class Runner {
 public:
  virtual ~Runner() = default;
  virtual void run() = 0;
};

// Each fills the sources, and does all else that can be done before the start. `task` outlives it.
std::unique_ptr<Runner> cpu_runner(Task& task);
std::unique_ptr<Runner> gpu_runner(Task& task);
// Behind the second, in a library of its own, so that the program starts without CUDA.
extern "C" Runner* verbatim_new_gpu_runner(Task& task);

// One thread runs the plan, so its queues are its own.
struct Platform : gdaki::detail::Platform<gdaki::Sharing::kExclusive> {
  GDAKI_INLINE static std::uint64_t now_ns() { return gdaki::detail::now_ns(); }
};

// Notes the time of each flow's last completion, or its error, among the first `channels`.
struct Stopwatch {
  std::uint32_t channels;

  // Whether a flow that has begun is still under way.
  GDAKI_INLINE bool look(const workloads::Binding& plan, const workloads::Executor& executor) const {
    Platform platform;
    bool under_way = false;
    for (workloads::Channel* channel = plan.channels; channel != plan.channels + channels; ++channel) {
      if (!channel->begun || channel->path != workloads::Path::kNic || channel->timed) continue;
      const gdaki::step::Queue queue(platform, *channel->qp);
      const gdaki::Status status = queue.diagnose(queue.reached(queue.ready()));
      if (status == gdaki::Status::kPending ||
          (status == gdaki::Status::kOk && queue.ready() < channel->wqes)) {
        under_way = true;
        continue;
      }
      channel->timed = true;
      plan.outcomes.flows[channel->flow].ended_ns = executor.elapsed(platform);
      plan.outcomes.flows[channel->flow].syndrome = static_cast<std::uint8_t>(status);
    }
    return under_way;
  }
};
inline Stopwatch stopwatch_for(const Task& task) {
  return {task.times_flows ? static_cast<std::uint32_t>(task.channels.size()) : 0};
}

GDAKI_INLINE bool is_check(const workloads::Step& step) {
  return step.kind == workloads::Step::Kind::kCheck || step.kind == workloads::Step::Kind::kArrival;
}

// Runs the plan until a lane has work on memory. Null when the plan has ended.
GDAKI_INLINE workloads::Lane* next_work(const workloads::Binding& plan, workloads::Executor& executor,
                                        Stopwatch stopwatch) {
  constexpr std::uint64_t kLongestNap = 1000;  // while another lane polls
  Platform platform;
  while (true) {
    const workloads::Progress progress = executor.advance(platform);
    bool under_way = stopwatch.look(plan, executor);
    // Checks come when all has been posted. They would keep the thread from seeing the last completions.
    for (; under_way && progress.work != nullptr && is_check(plan.steps[progress.work->next]);
         gdaki::detail::idle())
      under_way = stopwatch.look(plan, executor);
    if (progress.done || progress.work != nullptr) return progress.work;
    if (under_way || progress.alarm_ns == workloads::Progress::kNoAlarm) {
      gdaki::detail::idle();
    } else if (const std::uint64_t now = executor.elapsed(platform); now < progress.alarm_ns) {
      gdaki::detail::sleep_ns(
          progress.polls && progress.alarm_ns - now > kLongestNap ? kLongestNap : progress.alarm_ns - now);
    }
  }
}

// One worker's share of a step. Returns how many wrong bytes it has found.
GDAKI_INLINE std::uint64_t work(const workloads::Binding& plan, const workloads::Step& step,
                                std::uint32_t worker, std::uint32_t workers) {
  using Kind = workloads::Step::Kind;
  const auto own = [&](std::uint64_t offset) { return gdaki::pointer<std::uint64_t>(plan.memory + offset); };
  const workloads::Pattern pattern{step.from, step.factor};
  if (is_check(step))
    return workloads::count_wrong_bytes(own(step.to), step.amount, pattern, worker, workers);
  if (step.kind == Kind::kFill) {
    workloads::fill_payload(own(step.to), step.amount, pattern, worker, workers);
  } else if (step.kind == Kind::kAdd) {
    workloads::add_payload(own(step.to), own(step.from), step.amount, worker, workers);
  } else {
    const std::uint64_t base =
        step.kind == Kind::kCopy ? plan.memory.address : plan.channels[step.index].remote_data.address;
    workloads::copy_payload(gdaki::pointer<std::uint64_t>({base + step.to, {}}), own(step.from), step.amount,
                            worker, workers);
  }
  return 0;
}

// When all workers have done their shares.
GDAKI_INLINE void end_work(const workloads::Binding& plan, workloads::Executor& executor,
                           workloads::Lane& lane, std::uint64_t wrong_bytes) {
  using Kind = workloads::Step::Kind;
  const workloads::Step& step = plan.steps[lane.next];
  Platform platform;
  if (is_check(step)) {
    plan.outcomes.checks[step.check].wrong_bytes = wrong_bytes;
    plan.outcomes.checks[step.check].done = true;
  } else if (step.kind == Kind::kPutSignal || step.kind == Kind::kSignal) {
    Platform::fence(true);  // the peer sees the stores before the signal
    gdaki::detail::system_fetch_add(
        gdaki::pointer<std::uint64_t>({plan.channels[step.index].remote_signal.address, {}}),
        std::uint64_t{1});
  }
  executor.resume(platform, lane);
}

}  // namespace verbatim::rank
