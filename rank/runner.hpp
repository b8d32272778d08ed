// A Runner executes one rank's plan, either in a kernel (`run_on: gpu`) or on the calling thread
// (`run_on: cpu`). The code that both kinds share is in run_loop.hpp.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "workloads/flow_end_state.hpp"
#include "workloads/plan.hpp"

namespace verbatim::rank {

// A plan, together with the queues and the memory that it runs on.
struct Task {
  workloads::Plan plan;
  std::vector<workloads::FlowEndState> flow_ends{};
  gdaki::LocalAddress memory{};
  workloads::Outcomes outcomes;
  std::span<std::byte> outcome_bytes;  // the memory that `outcomes` points into
  // True on hardware, where the rank must time its own flows. Under the emulator, the NIC model times them.
  bool must_time_flows = false;
};

class Runner {
 public:
  virtual ~Runner() = default;
  virtual void run() = 0;
};

// Making a runner fills the source buffers, and does all other work that can precede the start of the run.
// `task` must outlive the runner.
std::unique_ptr<Runner> make_cpu_runner(Task& task);
std::unique_ptr<Runner> make_gpu_runner(Task& task);

// The entry point of libverbatim-rank-gpu.so. The kernels are in that library, which make_gpu_runner loads on
// demand, so that the rank program also starts on a machine without CUDA.
extern "C" Runner* verbatim_new_gpu_runner(Task& task);

}  // namespace verbatim::rank
