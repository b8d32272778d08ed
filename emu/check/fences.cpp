#include "emu/check/fences.hpp"

#include "emu/gpu/sm/block.hpp"

namespace verbatim::check {

std::shared_ptr<const Batch> Fences::batch_of(const gpu::Warp& warp, unsigned lane) {
  std::shared_ptr<Batch>& batch =
      blocks_[{&warp.block().launch(), warp.block().index()}].open[warp.thread(lane)];
  if (!batch) batch = std::make_shared<Batch>();
  return batch;
}

void Fences::release(const gpu::Warp& warp, gpu::Lanes lanes, gpu::Scope scope) {
  ++fences_;
  if (scope == gpu::Scope::kSystem) last_system_fence_ = fences_;
  const auto found = blocks_.find({&warp.block().launch(), warp.block().index()});
  if (found == blocks_.end()) return;
  Block& block = found->second;
  gpu::for_each_lane(lanes, [&](unsigned lane) {
    if (auto own = block.open.extract(warp.thread(lane)))
      block.pool.emplace_back(std::move(own.mapped()))->pooled = true;
  });
  if (scope < gpu::Scope::kGpu) return;
  for (const auto& batch : block.pool) batch->published_at = fences_;
  block.pool.clear();
}

void Fences::end(const gpu::Launch& launch) {
  last_system_fence_ = ++fences_;
  for (auto at = blocks_.lower_bound({&launch, 0}); at != blocks_.end() && at->first.first == &launch;
       at = blocks_.erase(at)) {
    for (const auto& [thread, batch] : at->second.open) batch->published_at = fences_;
    for (const auto& batch : at->second.pool) batch->published_at = fences_;
  }
}

}  // namespace verbatim::check
