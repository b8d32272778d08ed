// The sizes and the timing of the virtual GPU, which resembles an H100 SXM.
#pragma once

#include <cstdint>

#include "emu/sim/units.hpp"

namespace verbatim::gpu {

// Each time is fixed: warps do not compete for issue slots or for memory bandwidth. The times of a system
// fence and of a load from host memory come from the Loom experiments on an H200. The others are estimates.
struct Profile {
  const char* name = "Verbatim virtual GPU";
  std::uint32_t compute_capability = 90;
  std::uint32_t multiprocessors = 132;
  std::uint32_t threads_per_multiprocessor = 2048;
  std::uint32_t threads_per_block = 1024;
  std::uint32_t shared_per_block = 227 * 1024;
  std::uint32_t shared_per_multiprocessor = 228 * 1024;
  std::uint32_t reserved_shared_per_block = 1024;
  std::uint64_t memory = std::uint64_t{80} << 30;
  Time cycle = Time(505);  // 1.98 GHz.

  // How long one instruction delays its warp.
  Time arithmetic_time = 2ns;
  Time memory_issue_time = 4ns;  // For every load, store and atomic. A load also takes one of the next four.
  Time shared_load_time = 15ns;
  Time global_load_time = 140ns;
  Time host_load_time = 700ns;
  Time pcie_peer_load_time = 1400ns;  // From another GPU, on a host without NVLink.
  Time barrier_time = 15ns;
  Time block_fence_time = 15ns;
  Time gpu_fence_time = 250ns;
  Time system_fence_time = 580ns;

  // How many bytes of stores one warp may have in flight on NVLink.
  std::uint64_t peer_store_window_bytes = 8192;

  // Stream operations.
  Time launch_latency = 3us;
  Time copy_setup_time = 2us;
  Rate host_copy_rate = Rate::gbps(400);
  Rate device_copy_rate = Rate::gbps(12'000);
  Rate pcie_peer_copy_rate = Rate::gbps(400);  // Between two GPUs, on a host without NVLink.

  // How many threads can be resident on the GPU at once.
  std::uint64_t max_threads() const { return std::uint64_t{multiprocessors} * threads_per_multiprocessor; }
};

}  // namespace verbatim::gpu
