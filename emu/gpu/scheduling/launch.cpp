#include "emu/gpu/scheduling/launch.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "emu/gpu/context.hpp"
#include "emu/gpu/sm/block.hpp"

namespace verbatim::gpu {
namespace {

// The memory for a cooperative launch's grid-wide barrier. CUDA's cooperative_groups::details::grid_workspace
// takes 8 bytes of it, and the rest is spare.
constexpr std::uint64_t kGridWorkspaceBytes = 64;
// The chance that the hostile schedule, which adds random delays to expose races, delays a launch. The value
// is arbitrary.
constexpr double kLaunchStallChance = 0.75;

}  // namespace

Launch::Launch(Context& context, RunKernel request)
    : StuckThreadReporter(context.gpu()),
      Timer(context.gpu().timer_service()),
      context_(context),
      request_(std::move(request)) {
  if (shape().is_cooperative) {
    const Mapping* workspace =
        context.memory().allocate(context.gpu(), kGridWorkspaceBytes, Mapping::Kind::kInternal);
    if (workspace != nullptr) grid_workspace_ = workspace->address;
  }
  if (Observer* observer = context.gpu().observer()) observer->on_launch_enqueued(*this);
}

Launch::~Launch() {
  Gpu& gpu = context_.gpu();
  if (has_entered_gpu_) {
    if (Observer* observer = gpu.observer()) observer->on_launch_ended(*this, is_complete());
    for (const auto& block : running_blocks_) gpu.release_block(*this, block->multiprocessor());
    gpu.remove_launch(*this);
  }
  running_blocks_.clear();
  context_.memory().free(grid_workspace_);
}

void Launch::start() {
  Gpu& gpu = context_.gpu();
  fire_no_later_than(clock_time() + gpu.profile().launch_latency + gpu.hostile_delay(kLaunchStallChance));
}

std::vector<StuckThreads> Launch::stuck_threads() const {
  std::vector<StuckThreads> groups;
  for (const auto& block : running_blocks_) {
    for (const auto& warp : block->warps())
      std::ranges::move(warp->stuck_threads(), std::back_inserter(groups));
  }
  return groups;
}

void Launch::start_block(std::uint32_t multiprocessor) {
  running_blocks_.push_back(std::make_unique<Block>(*this, next_block_index_++, multiprocessor));
  // Once the last block has found room, the work behind this kernel in the GPU's hardware queue may start.
  if (!has_waiting_blocks()) leave_work_queue();
}

// The timer fires first when the launch latency has passed, and then whenever blocks have finished.
void Launch::on_timer() {
  if (has_entered_gpu_) {
    retire_finished_blocks();
  } else {
    enter_gpu();
  }
}

void Launch::enter_gpu() {
  has_entered_gpu_ = true;
  if (Observer* observer = context_.gpu().observer()) observer->on_launch_started(*this);
  context_.gpu().add_launch(*this);
}

void Launch::retire_finished_blocks() {
  Gpu& gpu = context_.gpu();
  std::erase_if(running_blocks_, [&](const auto& block) {
    if (!block->is_finished()) return false;
    gpu.release_block(*this, block->multiprocessor());
    return true;
  });
  if (!is_complete()) return;
  const std::uint64_t name_hash = std::hash<std::string>{}(kernel().name);
  gpu.add_to_digest(
      {name_hash, shape().block_count(), shape().threads_per_block(), gpu.counters().instructions});
  finish();
}

}  // namespace verbatim::gpu
