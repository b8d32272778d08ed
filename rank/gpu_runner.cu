#include <cuda_runtime_api.h>

#include <stdexcept>
#include <string>

#include "rank/runner.hpp"
#include "workloads/payload.hpp"

namespace verbatim::rank {

using workloads::Channel;
using workloads::Outcome;
using workloads::Step;

__global__ void fill_source(Channel channel) {
  workloads::fill_payload(words_of(channel), channel.bytes, channel.flow, threadIdx.x, blockDim.x);
}

// One thread runs the plan. The whole block checks each flow as soon as its signal has come.
__global__ void run_plan(Step* steps, std::uint32_t count, Outcome* outcomes) {
  __shared__ const Channel* arrived;
  __shared__ unsigned long long wrong_bytes;
  workloads::Executor executor(steps, count, Platform::now_ns());
  while (true) {
    if (threadIdx.x == 0) {
      arrived = next_arrival(executor);
      wrong_bytes = 0;
    }
    __syncthreads();
    if (arrived == nullptr) return;
    const Channel& channel = *arrived;
    atomicAdd(&wrong_bytes, workloads::count_wrong_bytes(words_of(channel), channel.bytes, channel.flow,
                                                         threadIdx.x, blockDim.x));
    __syncthreads();
    if (threadIdx.x == 0) {
      outcomes[channel.flow].wrong_bytes = wrong_bytes;
      outcomes[channel.flow].arrived = 1;
    }
  }
}

namespace {

constexpr unsigned kThreads = 512;

void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(error));
}

class GpuRunner final : public Runner {
 public:
  void prepare(const std::vector<Step>& steps, std::span<Outcome> outcomes) override {
    void* copy = nullptr;
    count_ = static_cast<std::uint32_t>(steps.size());
    check(cudaMalloc(&copy, count_ * sizeof(Step)));
    steps_.reset(copy, [](void* memory) { cudaFree(memory); });
    check(cudaMemcpy(copy, steps.data(), count_ * sizeof(Step), cudaMemcpyHostToDevice));

    check(cudaHostRegister(outcomes.data(), outcomes.size_bytes(), cudaHostRegisterMapped));
    registration_.reset(outcomes.data(), &cudaHostUnregister);
    check(cudaHostGetDevicePointer(&outcomes_, outcomes.data(), 0));

    for (const Step& step : steps) {
      if (step.kind == Step::Kind::kPutSignal) fill_source<<<1, kThreads>>>(step.channel);
    }
    finish();
  }

  void run() override {
    run_plan<<<1, kThreads>>>(static_cast<Step*>(steps_.get()), count_, static_cast<Outcome*>(outcomes_));
    finish();
  }

 private:
  static void finish() {
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
  }

  std::shared_ptr<void> steps_;
  std::uint32_t count_ = 0;
  std::shared_ptr<void> registration_;
  void* outcomes_ = nullptr;
};

}  // namespace

std::unique_ptr<Runner> gpu_runner() { return std::make_unique<GpuRunner>(); }

}  // namespace verbatim::rank
