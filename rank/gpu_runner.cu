// Runs a plan in a kernel of one block, for `run_on: gpu`.
#include <cuda_runtime_api.h>

#include <stdexcept>
#include <string>

#include "core/detail/memory/memory_block.hpp"
#include "rank/run_loop.hpp"

namespace verbatim::rank {

using workloads::BoundPlan;
using workloads::Step;

__global__ void fill_sources(BoundPlan plan, const Step* fills, std::uint32_t count) {
  for (const Step* fill = fills; fill != fills + count; ++fill)
    run_memory_step(plan, *fill, threadIdx.x, blockDim.x);
}

// Thread 0 runs the Executor. The whole block shares the steps that touch payload memory. See run_loop.hpp.
__global__ void run_plan(BoundPlan plan, FlowTimer timer) {
  __shared__ workloads::StreamState* stream;
  __shared__ unsigned long long wrong_bytes;
  workloads::Executor executor(plan, Platform::now_ns());
  while (true) {
    if (threadIdx.x == 0) {
      stream = run_until_delegated(plan, executor, timer);
      wrong_bytes = 0;
    }
    __syncthreads();
    if (stream == nullptr) return;
    const std::uint64_t own_wrong_bytes =
        run_memory_step(plan, plan.steps[stream->next_step], threadIdx.x, blockDim.x);
    if (own_wrong_bytes > 0) atomicAdd(&wrong_bytes, own_wrong_bytes);
    __syncthreads();
    if (threadIdx.x == 0) finish_memory_step(plan, executor, *stream, wrong_bytes);
  }
}

namespace {

// The threads that share each fill, copy, sum and check. Their number is arbitrary.
constexpr unsigned kThreadsPerBlock = 512;

void check_cuda(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(error));
}

void wait_for_kernel() {
  check_cuda(cudaGetLastError());
  check_cuda(cudaDeviceSynchronize());
}

class GpuRunner final : public Runner {
 public:
  explicit GpuRunner(Task& task) : timer_(make_flow_timer(task)) {
    const workloads::Outcomes outcomes = map_outcomes(task);
    plan_ = {.steps = upload(task.plan.steps),
             .streams = upload(task.plan.streams),
             .stream_count = static_cast<std::uint32_t>(task.plan.streams.size()),
             .flow_ends = upload(task.flow_ends),
             .memory = task.memory,
             .outcomes = outcomes};
    fill_sources<<<1, kThreadsPerBlock>>>(plan_, upload(task.plan.fills),
                                          static_cast<std::uint32_t>(task.plan.fills.size()));
    wait_for_kernel();
  }

  void run() override {
    run_plan<<<1, kThreadsPerBlock>>>(plan_, timer_);
    wait_for_kernel();
  }

 private:
  // The kernel writes its outcomes straight into the job file (workloads/job_file.hpp), so they can be read
  // even if the kernel never ends.
  workloads::Outcomes map_outcomes(const Task& task) {
    std::byte* const host_base = task.outcome_bytes.data();
    void* device_base = nullptr;
    check_cuda(cudaHostRegister(host_base, task.outcome_bytes.size(), cudaHostRegisterMapped));
    host_registration_.reset(host_base, &cudaHostUnregister);
    check_cuda(cudaHostGetDevicePointer(&device_base, host_base, /*flags=*/0));
    const auto to_device = [&]<class T>(T* host_pointer) {
      const std::ptrdiff_t offset = reinterpret_cast<std::byte*>(host_pointer) - host_base;
      return reinterpret_cast<T*>(static_cast<std::byte*>(device_base) + offset);
    };
    return {.flows = to_device(task.outcomes.flows),
            .parts = to_device(task.outcomes.parts),
            .checks = to_device(task.outcomes.checks)};
  }

  // Returns a copy in GPU memory, which lives as long as this runner.
  template <class T>
  T* upload(const std::vector<T>& items) {
    uploads_.push_back(gdaki::detail::upload_table(gdaki::Location::kGpu, items));
    return reinterpret_cast<T*>(uploads_.back().data());
  }

  std::vector<gdaki::detail::MemoryBlock> uploads_;
  std::shared_ptr<void> host_registration_;
  BoundPlan plan_{};
  FlowTimer timer_;
};

}  // namespace

Runner* verbatim_new_gpu_runner(Task& task) { return new GpuRunner(task); }

}  // namespace verbatim::rank
