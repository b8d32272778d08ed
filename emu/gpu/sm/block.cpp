#include "emu/gpu/sm/block.hpp"

#include <algorithm>
#include <utility>

#include "emu/gpu/context.hpp"

namespace verbatim::gpu {

Block::Block(Launch& launch, std::uint64_t index, std::uint32_t multiprocessor)
    : launch_(launch),
      index_(index),
      multiprocessor_(multiprocessor),
      start_(launch.context().gpu().now() + launch.context().gpu().stall(0.5)),
      shared_(launch.shared_bytes()) {
  for (std::uint64_t left = launch.shape().threads(); left > 0;
       left -= std::min<std::uint64_t>(left, kWarpSize)) {
    const Lanes lanes = left >= kWarpSize ? kAllLanes : (1U << left) - 1;
    live_warps_ |= 1U << warps_.size();
    warps_.push_back(std::make_unique<Warp>(*this, static_cast<std::uint32_t>(warps_.size()), lanes));
  }
}

void Block::shared_changed() {
  if (shared_watchers_ == 0) return;
  for (const auto& warp : warps_) warp->recheck_shared();
}

void Block::arrive(Warp& warp, unsigned lane, const Arrival& arrival) {
  if (arrival.barrier >= barriers_.size()) barriers_.resize(arrival.barrier + 1);
  Barrier& barrier = barriers_[arrival.barrier];
  barrier.arrived.at(warp.index()) |= 1U << lane;
  barrier.waiting.at(warp.index()) |= arrival.waits ? 1U << lane : 0;
  barrier.expected_threads = arrival.threads;
  ++barrier.threads;
  barrier.ayes += arrival.predicate ? 1 : 0;
  check(barrier, warp);
}

void Block::check(Barrier& barrier, const Warp& warp) {
  const Lanes arrived = barrier.arrived.at(warp.index());
  if (arrived != 0 && (warp.alive() & ~arrived) == 0) barrier.complete_warps |= 1U << warp.index();
  std::uint32_t counted = barrier.complete_warps;
  std::uint32_t expected = barrier.expected_threads / kWarpSize;
  if (expected == 0) {
    // A barrier of the whole block does not wait for threads that have exited.
    counted &= live_warps_;
    expected = static_cast<std::uint32_t>(std::popcount(live_warps_));
  }
  if (counted == 0 || static_cast<std::uint32_t>(std::popcount(counted)) < expected) return;
  for_each_lane(std::exchange(barrier.complete_warps, 0), [&](unsigned index) {
    barrier.arrived.at(index) = 0;
    warps_[index]->release(std::exchange(barrier.waiting.at(index), 0), barrier.ayes, barrier.threads);
  });
  barrier.threads = barrier.ayes = 0;
}

void Block::threads_exited(const Warp& warp) {
  if (warp.alive() == 0) live_warps_ &= ~(1U << warp.index());
  for (Barrier& barrier : barriers_) check(barrier, warp);
  if (finished()) launch_.block_finished();
}

}  // namespace verbatim::gpu
