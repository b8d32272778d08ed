#include "emu/check/state/fence_tracker.hpp"

#include "emu/gpu/sm/block.hpp"

namespace verbatim::check {

FenceTracker::BlockId FenceTracker::block_of(const gpu::Warp& warp) {
  return {&warp.block().launch(), warp.block().index()};
}

std::shared_ptr<const StoreBatch> FenceTracker::current_batch(const gpu::Warp& warp, unsigned lane) {
  std::shared_ptr<StoreBatch>& batch = blocks_[block_of(warp)].private_by_thread[warp.thread(lane)];
  if (!batch) batch = std::make_shared<StoreBatch>();
  return batch;
}

void FenceTracker::on_release(const gpu::Warp& warp, gpu::Lanes lanes, gpu::Scope scope) {
  ++fence_count_;
  if (scope == gpu::Scope::kSystem) last_system_fence_ = fence_count_;
  const auto found = blocks_.find(block_of(warp));
  if (found == blocks_.end()) return;
  BlockStores& block = found->second;
  gpu::for_each_lane(lanes, [&](unsigned lane) {
    auto entry = block.private_by_thread.extract(warp.thread(lane));
    if (!entry) return;
    entry.mapped()->is_in_block_pool = true;
    block.pool.push_back(std::move(entry.mapped()));
  });
  if (scope < gpu::Scope::kGpu) return;
  for (const auto& batch : block.pool) batch->publishing_fence = fence_count_;
  block.pool.clear();
}

void FenceTracker::on_kernel_end(const gpu::Launch& launch) {
  last_system_fence_ = ++fence_count_;
  auto entry = blocks_.lower_bound({.launch = &launch, .index = 0});
  while (entry != blocks_.end() && entry->first.launch == &launch) {
    const BlockStores& block = entry->second;
    for (const auto& [thread, batch] : block.private_by_thread) batch->publishing_fence = fence_count_;
    for (const auto& batch : block.pool) batch->publishing_fence = fence_count_;
    entry = blocks_.erase(entry);
  }
}

}  // namespace verbatim::check
