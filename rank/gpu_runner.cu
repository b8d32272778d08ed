#include <cuda_runtime_api.h>

#include <stdexcept>
#include <string>

#include "core/detail/memory/memory.hpp"
#include "rank/runner.hpp"

namespace verbatim::rank {

using workloads::Binding;
using workloads::Step;

__global__ void fill_sources(Binding plan, const Step* fills, std::uint32_t count) {
  for (const Step* fill = fills; fill != fills + count; ++fill) work(plan, *fill, threadIdx.x, blockDim.x);
}

// One thread runs the plan. The whole block does its work on memory.
__global__ void run_plan(Binding plan, Stopwatch stopwatch) {
  __shared__ workloads::Lane* lane;
  __shared__ unsigned long long wrong_bytes;
  workloads::Executor executor(plan, Platform::now_ns());
  while (true) {
    if (threadIdx.x == 0) {
      lane = next_work(plan, executor, stopwatch);
      wrong_bytes = 0;
    }
    __syncthreads();
    if (lane == nullptr) return;
    if (const std::uint64_t wrong = work(plan, plan.steps[lane->next], threadIdx.x, blockDim.x); wrong > 0)
      atomicAdd(&wrong_bytes, wrong);
    __syncthreads();
    if (threadIdx.x == 0) end_work(plan, executor, *lane, wrong_bytes);
  }
}

namespace {

constexpr unsigned kThreads = 512;

void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(error));
}

class GpuRunner final : public Runner {
 public:
  explicit GpuRunner(Task& task) : stopwatch_(stopwatch_for(task)) {
    std::byte* const host = task.outcome_bytes.data();
    void* device = nullptr;
    check(cudaHostRegister(host, task.outcome_bytes.size(), cudaHostRegisterMapped));
    registration_.reset(host, &cudaHostUnregister);
    check(cudaHostGetDevicePointer(&device, host, 0));
    const auto mapped = [&]<class T>(T* outcomes) {
      return reinterpret_cast<T*>(static_cast<std::byte*>(device) +
                                  (reinterpret_cast<std::byte*>(outcomes) - host));
    };
    plan_ = {upload(task.plan.steps),
             upload(task.plan.lanes),
             static_cast<std::uint32_t>(task.plan.lanes.size()),
             upload(task.channels),
             task.memory,
             {mapped(task.outcomes.flows), mapped(task.outcomes.parts), mapped(task.outcomes.checks)}};
    fill_sources<<<1, kThreads>>>(plan_, upload(task.plan.fills),
                                  static_cast<std::uint32_t>(task.plan.fills.size()));
    finish();
  }

  void run() override {
    run_plan<<<1, kThreads>>>(plan_, stopwatch_);
    finish();
  }

 private:
  template <class T>
  T* upload(const std::vector<T>& items) {
    return reinterpret_cast<T*>(
        tables_.emplace_back(gdaki::detail::table_of(gdaki::Location::kGpu, items)).data());
  }

  static void finish() {
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
  }

  std::vector<gdaki::detail::Block> tables_;
  std::shared_ptr<void> registration_;
  Binding plan_{};
  Stopwatch stopwatch_;
};

}  // namespace

Runner* verbatim_new_gpu_runner(Task& task) { return new GpuRunner(task); }

}  // namespace verbatim::rank
