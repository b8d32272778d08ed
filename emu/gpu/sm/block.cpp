#include "emu/gpu/sm/block.hpp"

#include <algorithm>
#include <utility>

#include "emu/gpu/context.hpp"

namespace verbatim::gpu {
namespace {

// The chance that the hostile schedule, which adds random delays to expose races, delays a block's start. The
// value is arbitrary.
constexpr double kBlockStallChance = 0.5;

}  // namespace

Block::Block(Launch& launch, std::uint64_t index, std::uint32_t multiprocessor)
    : launch_(launch),
      index_(index),
      multiprocessor_(multiprocessor),
      start_time_(launch.context().gpu().now() + launch.context().gpu().hostile_delay(kBlockStallChance)),
      shared_memory_(launch.shared_bytes_per_block()) {
  const std::uint64_t threads = launch.shape().threads_per_block();
  for (std::uint32_t warp_index = 0; warp_index * kWarpSize < threads; ++warp_index) {
    const std::uint64_t remaining_threads = threads - warp_index * kWarpSize;
    const LaneMask lanes = remaining_threads >= kWarpSize ? kAllLanes : (1U << remaining_threads) - 1;
    live_warps_ |= 1U << warp_index;
    warps_.push_back(std::make_unique<Warp>(*this, warp_index, lanes));
  }
}

void Block::on_shared_memory_written() {
  if (shared_memory_watchers_ == 0) return;
  for (const auto& warp : warps_) warp->unpark_if_shared_memory_changed();
}

void Block::arrive_at_barrier(Warp& warp, unsigned lane, const BarrierArrival& arrival) {
  if (arrival.barrier_id >= barriers_.size()) barriers_.resize(arrival.barrier_id + 1);
  Barrier& barrier = barriers_[arrival.barrier_id];
  barrier.arrived_lanes.at(warp.index()) |= lane_bit(lane);
  if (arrival.waits) barrier.waiting_lanes.at(warp.index()) |= lane_bit(lane);
  barrier.expected_threads = arrival.expected_threads;
  ++barrier.arrived_count;
  if (arrival.predicate) ++barrier.true_count;
  release_if_complete(barrier, warp);
}

void Block::on_threads_exited(const Warp& warp) {
  if (warp.live_lanes() == 0) live_warps_ &= ~(1U << warp.index());
  for (Barrier& barrier : barriers_) release_if_complete(barrier, warp);
  if (is_finished()) launch_.on_block_finished();
}

void Block::release_if_complete(Barrier& barrier, const Warp& warp) {
  const LaneMask arrived_lanes = barrier.arrived_lanes.at(warp.index());
  const bool has_warp_arrived = arrived_lanes != 0 && (warp.live_lanes() & ~arrived_lanes) == 0;
  if (has_warp_arrived) barrier.arrived_warps |= 1U << warp.index();

  WarpMask counted_warps = barrier.arrived_warps;
  std::uint32_t expected_warps = barrier.expected_threads / kWarpSize;
  if (expected_warps == 0) {
    // A barrier for the entire block does not wait for warps that have exited.
    counted_warps &= live_warps_;
    expected_warps = static_cast<std::uint32_t>(std::popcount(live_warps_));
  }
  if (counted_warps == 0 || static_cast<std::uint32_t>(std::popcount(counted_warps)) < expected_warps) return;

  // A WarpMask has the same form as a set of lanes.
  for_each_lane(std::exchange(barrier.arrived_warps, 0), [&](unsigned warp_index) {
    barrier.arrived_lanes.at(warp_index) = 0;
    const LaneMask waiting_lanes = std::exchange(barrier.waiting_lanes.at(warp_index), 0);
    warps_[warp_index]->release_from_barrier(waiting_lanes, barrier.true_count, barrier.arrived_count);
  });
  barrier.arrived_count = 0;
  barrier.true_count = 0;
}

}  // namespace verbatim::gpu
