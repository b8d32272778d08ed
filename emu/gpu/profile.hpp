// The sizes and the timing of the virtual GPU, which resembles an H100 SXM.
#pragma once

#include <cstdint>

#include "emu/sim/units.hpp"

namespace verbatim::gpu {

// All times are simulated time, and each is fixed: warps do not compete for issue slots or for memory
// bandwidth. The times of a system fence and of a load from host memory are published measurements of an
// H200: the source that docs/validation.md calls Loom. The others are estimates.
struct Profile {
  const char* name = "Verbatim virtual GPU";
  std::uint32_t compute_capability = 90;  // 9.0.
  std::uint32_t multiprocessor_count = 132;
  std::uint32_t max_threads_per_multiprocessor = 2048;
  std::uint32_t max_threads_per_block = 1024;
  std::uint32_t max_shared_bytes_per_block = 227 * 1024;
  std::uint32_t shared_bytes_per_multiprocessor = 228 * 1024;
  std::uint32_t reserved_shared_bytes_per_block = 1024;
  std::uint64_t memory_bytes = std::uint64_t{80} << 30;
  Time cycle_time = Time(505);  // In picoseconds, which makes 1.98 GHz.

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
  std::uint64_t max_resident_threads() const {
    return std::uint64_t{multiprocessor_count} * max_threads_per_multiprocessor;
  }
};

}  // namespace verbatim::gpu
