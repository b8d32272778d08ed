// Runs a plan on the calling thread, for `run_on: cpu`.
#include "rank/run_loop.hpp"

namespace verbatim::rank {
namespace {

class CpuRunner final : public Runner {
 public:
  explicit CpuRunner(Task& task)
      : plan_{.steps = task.plan.steps.data(),
              .streams = task.plan.streams.data(),
              .stream_count = static_cast<std::uint32_t>(task.plan.streams.size()),
              .flow_ends = task.flow_ends.data(),
              .memory = task.memory,
              .outcomes = task.outcomes},
        timer_(make_flow_timer(task)) {
    for (const workloads::Step& fill : task.plan.fills) run_alone(fill);
  }

  void run() override {
    workloads::Executor executor(plan_, Platform::now_ns());
    while (workloads::StreamState* stream = run_until_delegated(plan_, executor, timer_)) {
      const std::uint64_t wrong_bytes = run_alone(plan_.steps[stream->next_step]);
      finish_memory_step(plan_, executor, *stream, wrong_bytes);
    }
  }

 private:
  std::uint64_t run_alone(const workloads::Step& step) {
    return run_memory_step(plan_, step, /*worker=*/0, /*worker_count=*/1);
  }

  workloads::BoundPlan plan_;
  FlowTimer timer_;
};

}  // namespace

std::unique_ptr<Runner> make_cpu_runner(Task& task) { return std::make_unique<CpuRunner>(task); }

}  // namespace verbatim::rank
