#include "emu/gpu/launch.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "emu/gpu/block.hpp"
#include "emu/gpu/context.hpp"

namespace verbatim::gpu {

Launch::Launch(Context& context, const Program& program, const Shape& shape, const Placement& placement,
               std::vector<std::byte> parameters)
    : Alarm(context.gpu().clock()),
      context_(context),
      program_(program),
      shape_(shape),
      placement_(placement),
      parameters_(std::move(parameters)) {
  constexpr std::uint64_t kWorkspaceSize = 64;
  if (shape.cooperative) grid_workspace_ = context.heap().allocate(kWorkspaceSize).value_or(0);
  if (Observer* observer = context.gpu().observer()) observer->enqueued(*this);
}

Launch::~Launch() {
  if (Observer* observer = context_.gpu().observer(); observer != nullptr && admitted_)
    observer->ended(*this, blocks_.empty() && !has_waiting_blocks());
  for (const auto& block : blocks_) context_.gpu().vacate(*this, block->multiprocessor());
  context_.gpu().remove(*this);
  blocks_.clear();
  static_cast<void>(context_.heap().free(grid_workspace_));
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
  if (blocks_.empty() && !has_waiting_blocks()) finish();
}

std::vector<StuckThreads> Launch::stuck() const {
  std::vector<StuckThreads> groups;
  for (const auto& block : blocks_) {
    for (const auto& warp : block->warps()) std::ranges::move(warp->stuck(), std::back_inserter(groups));
  }
  return groups;
}

}  // namespace verbatim::gpu
