#pragma once

#include <cstdint>

#include "emu/sim/units.hpp"

namespace verbatim::gpu {

// The shape of an H100 SXM, and what its instructions cost one warp. Warps do not compete for issue slots or
// for memory bandwidth. The times of a system fence and of a host load are those of the Loom experiments on
// an H200; the others are estimates.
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
  Time cycle = Time(505);  // 1.98 GHz

  Time arithmetic = 2ns;
  Time store = 4ns;
  Time shared_load = 15ns;
  Time global_load = 140ns;
  Time peer_load = 1400ns;  // these two over PCIe, on a host without NVLink
  Rate peer_copy = Rate::gbps(400);
  Time host_load = 700ns;
  Time barrier = 15ns;
  Time block_fence = 15ns;
  Time gpu_fence = 250ns;
  Time system_fence = 580ns;

  std::uint64_t peer_store_window = 8192;  // bytes that a warp may have under way on NVLink

  Time launch = 3us;
  Time copy_setup = 2us;
  Rate host_copy = Rate::gbps(400);
  Rate device_copy = Rate::gbps(12'000);

  std::uint64_t max_threads() const { return std::uint64_t{multiprocessors} * threads_per_multiprocessor; }
};

}  // namespace verbatim::gpu
