#include "rank/runner.hpp"

namespace verbatim::rank {
namespace {

class CpuRunner final : public Runner {
 public:
  explicit CpuRunner(Task& task)
      : plan_{task.plan.steps.data(),
              task.plan.lanes.data(),
              static_cast<std::uint32_t>(task.plan.lanes.size()),
              task.channels.data(),
              task.memory,
              task.outcomes},
        stopwatch_(stopwatch_for(task)) {
    for (const workloads::Step& fill : task.plan.fills) work(plan_, fill, 0, 1);
  }

  void run() override {
    workloads::Executor executor(plan_, Platform::now_ns());
    while (workloads::Lane* lane = next_work(plan_, executor, stopwatch_))
      end_work(plan_, executor, *lane, work(plan_, plan_.steps[lane->next], 0, 1));
  }

 private:
  workloads::Binding plan_;
  Stopwatch stopwatch_;
};

}  // namespace

std::unique_ptr<Runner> cpu_runner(Task& task) { return std::make_unique<CpuRunner>(task); }

}  // namespace verbatim::rank
