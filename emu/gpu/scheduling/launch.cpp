#include "emu/gpu/scheduling/launch.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "emu/gpu/context.hpp"
#include "emu/gpu/sm/block.hpp"

namespace verbatim::gpu {

Waiting::Waiting(Gpu& gpu) : all_(gpu.waiting()), entry_(all_.insert(all_.end(), this)) {}
Waiting::~Waiting() { all_.erase(entry_); }

Launch::Launch(Context& context, RunKernel run)
    : Waiting(context.gpu()), Alarm(context.gpu().clock()), context_(context), run_(std::move(run)) {
  constexpr std::uint64_t kWorkspaceSize = 64;
  if (shape().cooperative) {
    const Mapping* workspace =
        context.memory().allocate(context.gpu(), kWorkspaceSize, Mapping::Kind::kInternal);
    grid_workspace_ = workspace != nullptr ? workspace->address : 0;
  }
  if (Observer* observer = context.gpu().observer()) observer->enqueued(*this);
}

Launch::~Launch() {
  if (Observer* observer = context_.gpu().observer(); observer != nullptr && admitted_)
    observer->ended(*this, blocks_.empty() && !has_waiting_blocks());
  for (const auto& block : blocks_) context_.gpu().vacate(*this, block->multiprocessor());
  if (admitted_) context_.gpu().remove(*this);
  blocks_.clear();
  context_.memory().free(grid_workspace_);
}

void Launch::start() { ring_by(clock_time() + context_.gpu().profile().launch + context_.gpu().stall(0.75)); }

void Launch::start_block(std::uint32_t multiprocessor) {
  blocks_.push_back(std::make_unique<Block>(*this, next_block_++, multiprocessor));
  if (!has_waiting_blocks()) leave_work_queue();
}

void Launch::ring() {
  if (!std::exchange(admitted_, true)) {
    if (Observer* observer = context_.gpu().observer()) observer->started(*this);
    return context_.gpu().add(*this);
  }
  std::erase_if(blocks_, [&](const auto& block) {
    if (block->finished()) context_.gpu().vacate(*this, block->multiprocessor());
    return block->finished();
  });
  if (!blocks_.empty() || has_waiting_blocks()) return;
  Gpu& gpu = context_.gpu();
  gpu.record({std::hash<std::string>{}(program().name), shape().blocks(), shape().threads(),
              gpu.counters().instructions});
  finish();
}

std::vector<StuckThreads> Launch::stuck() const {
  std::vector<StuckThreads> groups;
  for (const auto& block : blocks_) {
    for (const auto& warp : block->warps()) std::ranges::move(warp->stuck(), std::back_inserter(groups));
  }
  return groups;
}

}  // namespace verbatim::gpu
