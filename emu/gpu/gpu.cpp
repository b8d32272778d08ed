#include "emu/gpu/gpu.hpp"

#include <algorithm>
#include <iterator>

namespace verbatim::gpu {
namespace {

// Both values are those of compute capability 9.0. Shared memory is allotted in multiples of the second.
constexpr std::uint32_t kMaxBlocksPerMultiprocessor = 32;
constexpr std::uint32_t kSharedMemoryGranularity = 128;

}  // namespace

Gpu::Gpu(sim::Scheduler& scheduler, std::uint32_t id, const Profile& profile)
    : TimerService(scheduler), Timer(static_cast<TimerService&>(*this)), id_(id), profile_(profile) {}

void Gpu::add_to_digest(std::initializer_list<std::uint64_t> values) {
  digest_.add(static_cast<std::uint64_t>(now().count()));
  for (const std::uint64_t value : values) digest_.add(value);
}

std::uint32_t Gpu::occupancy(const Kernel& kernel, const LaunchShape& shape) const {
  return count_blocks_that_fit(/*in_use=*/{}, resources_per_block(kernel, shape));
}

std::vector<StuckThreads> Gpu::stuck_threads() const {
  std::vector<StuckThreads> groups;
  for (const StuckThreadReporter* reporter : stuck_thread_reporters_)
    std::ranges::move(reporter->stuck_threads(), std::back_inserter(groups));
  return groups;
}

void Gpu::add_launch(Launch& launch) {
  // The table is allocated on first use, because most GPUs of a large simulation never run a kernel.
  resources_in_use_.resize(profile_.multiprocessor_count);
  const auto priority_of = [](const Launch* waiting) { return waiting->placement().priority; };
  const auto position = std::ranges::upper_bound(waiting_launches_, priority_of(&launch), {}, priority_of);
  waiting_launches_.insert(position, &launch);
  start_waiting_blocks();
}

// This and release_block() may make room for waiting blocks. The timer starts those in a later event at the
// same simulated time.
void Gpu::remove_launch(const Launch& launch) {
  std::erase(waiting_launches_, &launch);
  fire_no_later_than(now());
}

void Gpu::release_block(const Launch& launch, std::uint32_t multiprocessor) {
  const Resources released = resources_per_block(launch.kernel(), launch.shape());
  Resources& in_use = resources_in_use_[multiprocessor];
  in_use.threads -= released.threads;
  in_use.shared_bytes -= released.shared_bytes;
  in_use.blocks -= released.blocks;
  fire_no_later_than(now());
}

Gpu::Resources Gpu::resources_per_block(const Kernel& kernel, const LaunchShape& shape) const {
  const auto warps = static_cast<std::uint32_t>((shape.threads_per_block() + kWarpSize - 1) / kWarpSize);
  const std::uint32_t shared_bytes =
      kernel.shared_bytes + shape.dynamic_shared_bytes + profile_.reserved_shared_bytes_per_block;
  return {.threads = warps * kWarpSize,
          .shared_bytes = align_up(shared_bytes, kSharedMemoryGranularity),
          .blocks = 1};
}

std::uint32_t Gpu::count_blocks_that_fit(const Resources& in_use, const Resources& per_block) const {
  return std::min({(profile_.max_threads_per_multiprocessor - in_use.threads) / per_block.threads,
                   (profile_.shared_bytes_per_multiprocessor - in_use.shared_bytes) / per_block.shared_bytes,
                   kMaxBlocksPerMultiprocessor - in_use.blocks});
}

bool Gpu::can_fit_all_blocks(const Launch& launch, const MultiprocessorSet& allowed) const {
  const Resources per_block = resources_per_block(launch.kernel(), launch.shape());
  std::uint64_t capacity = 0;
  for (std::uint32_t index = 0; index < resources_in_use_.size(); ++index) {
    if (allowed[index]) capacity += count_blocks_that_fit(resources_in_use_[index], per_block);
  }
  return capacity >= launch.shape().block_count();
}

// Of the allowed multiprocessors on which the block fits, returns the one with the fewest threads.
std::optional<std::uint32_t> Gpu::choose_multiprocessor(const MultiprocessorSet& allowed,
                                                        const Resources& per_block) const {
  std::optional<std::uint32_t> best;
  for (std::uint32_t index = 0; index < resources_in_use_.size(); ++index) {
    if (!allowed[index]) continue;
    const Resources& in_use = resources_in_use_[index];
    const bool has_fewer_threads = !best || in_use.threads < resources_in_use_[*best].threads;
    if (has_fewer_threads && count_blocks_that_fit(in_use, per_block) > 0) best = index;
  }
  return best;
}

// A launch that still has waiting blocks reserves all the multiprocessors that it may use. Later launches
// cannot use those, even if their blocks would fit.
void Gpu::start_waiting_blocks() {
  MultiprocessorSet reserved;
  for (Launch* launch : waiting_launches_) {
    if (!launch->has_waiting_blocks()) continue;
    const Resources per_block = resources_per_block(launch->kernel(), launch->shape());
    const MultiprocessorSet allowed = launch->placement().multiprocessors & ~reserved;
    const bool may_start = !launch->shape().is_cooperative || can_fit_all_blocks(*launch, allowed);
    while (may_start && launch->has_waiting_blocks()) {
      const std::optional<std::uint32_t> multiprocessor = choose_multiprocessor(allowed, per_block);
      if (!multiprocessor) break;
      Resources& in_use = resources_in_use_[*multiprocessor];
      in_use.threads += per_block.threads;
      in_use.shared_bytes += per_block.shared_bytes;
      in_use.blocks += per_block.blocks;
      launch->start_block(*multiprocessor);
    }
    if (launch->has_waiting_blocks()) reserved |= launch->placement().multiprocessors;
  }
  std::erase_if(waiting_launches_, [](const Launch* launch) { return !launch->has_waiting_blocks(); });
}

}  // namespace verbatim::gpu
