// A thread block that is resident on a multiprocessor. It owns its warps, its shared memory and its barriers.
// A Launch creates the block, and destroys it after the last warp has exited.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "emu/gpu/scheduling/launch.hpp"
#include "emu/gpu/sm/warp.hpp"

namespace verbatim::gpu {

class Block {
 public:
  // PTX gives each block this many barriers. __syncthreads() uses barrier 0.
  static constexpr std::uint32_t kBarrierCount = 16;

  // One thread's execution of bar.sync, bar.arrive or bar.red.
  struct BarrierArrival {
    std::uint32_t barrier_id;
    std::uint32_t expected_threads;  // 0 means all the threads of the block.
    bool waits;                      // False for bar.arrive.
    bool predicate;                  // The input of bar.red.
  };

  // `index` is the block's linear position in the grid.
  Block(Launch& launch, std::uint64_t index, std::uint32_t multiprocessor);

  Launch& launch() const { return launch_; }
  std::uint64_t index() const { return index_; }
  std::uint32_t multiprocessor() const { return multiprocessor_; }
  const std::vector<std::unique_ptr<Warp>>& warps() const { return warps_; }
  Time start_time() const { return start_time_; }
  bool is_finished() const { return live_warps_ == 0; }

  std::span<std::byte> shared_memory() { return shared_memory_; }
  // A watcher is a group of lanes that has stopped running its polling loop until a word of shared memory
  // changes (see spin_detector.hpp). The block counts them so that a store costs nothing more if there are
  // none.
  void add_shared_memory_watcher() { ++shared_memory_watchers_; }
  void remove_shared_memory_watcher() { --shared_memory_watchers_; }
  void on_shared_memory_written();

  void arrive_at_barrier(Warp& warp, unsigned lane, const BarrierArrival& arrival);
  void on_threads_exited(const Warp& warp);

 private:
  // A set of warps. Bit n stands for warp n.
  using WarpMask = std::uint32_t;
  static constexpr unsigned kMaxWarps = 32;

  // As on hardware, a barrier counts warps. A warp counts once all its live threads have arrived.
  struct Barrier {
    std::array<LaneMask, kMaxWarps> arrived_lanes{};
    std::array<LaneMask, kMaxWarps> waiting_lanes{};
    WarpMask arrived_warps = 0;
    std::uint32_t expected_threads = 0;
    std::uint32_t arrived_count = 0;  // Counts threads.
    std::uint32_t true_count = 0;     // Counts the threads that arrived with a true predicate.
  };

  // Counts `warp` if all its live threads have arrived, and lets the waiting threads go if the barrier then
  // has all its warps. Call this after threads of `warp` have arrived or exited.
  void release_if_complete(Barrier& barrier, const Warp& warp);

  Launch& launch_;
  std::uint64_t index_;
  std::uint32_t multiprocessor_;
  Time start_time_;
  WarpMask live_warps_ = 0;
  int shared_memory_watchers_ = 0;
  std::vector<std::byte> shared_memory_;
  std::vector<Barrier> barriers_;  // Grows up to the highest id that the kernel uses.
  std::vector<std::unique_ptr<Warp>> warps_;
};

}  // namespace verbatim::gpu
