#include "emu/gpu/gpu.hpp"

#include <algorithm>
#include <iterator>

namespace verbatim::gpu {
namespace {

constexpr std::uint32_t kBlocksPerMultiprocessor = 32;
constexpr std::uint32_t kSharedAllocationUnit = 128;

}  // namespace

Gpu::Gpu(sim::Scheduler& scheduler, std::uint32_t id, const Profile& profile)
    : AlarmClock(scheduler), Alarm(static_cast<AlarmClock&>(*this)), id_(id), profile_(profile) {}

void Gpu::record(std::initializer_list<std::uint64_t> work) {
  digest_.add(static_cast<std::uint64_t>(now().count()));
  for (const std::uint64_t value : work) digest_.add(value);
}

Gpu::Load Gpu::load_of(const Kernel& kernel, const Shape& shape) const {
  const auto warps = static_cast<std::uint32_t>((shape.threads() + kWarpSize - 1) / kWarpSize);
  return {warps * kWarpSize,
          align_up(kernel.shared_bytes + shape.dynamic_shared + profile_.reserved_shared_per_block,
                   kSharedAllocationUnit),
          1};
}

std::uint32_t Gpu::room(const Load& present, const Load& need) const {
  return std::min({(profile_.threads_per_multiprocessor - present.threads) / need.threads,
                   (profile_.shared_per_multiprocessor - present.shared) / need.shared,
                   kBlocksPerMultiprocessor - present.blocks});
}

bool Gpu::fits_at_once(const Launch& launch, const Multiprocessors& allowed) const {
  std::uint64_t blocks = 0;
  for (std::uint32_t index = 0; index < multiprocessors_.size(); ++index)
    blocks += allowed[index] ? room(multiprocessors_[index], load_of(launch.program(), launch.shape())) : 0;
  return blocks >= launch.shape().blocks();
}

void Gpu::add(Launch& launch) {
  multiprocessors_.resize(profile_.multiprocessors);  // most hosts of a large study never run a kernel
  const auto priority = [](const Launch* other) { return other->placement().priority; };
  launches_.insert(std::ranges::upper_bound(launches_, priority(&launch), {}, priority), &launch);
  ring();
}

void Gpu::remove(const Launch& launch) {
  std::erase(launches_, &launch);
  ring_by(now());
}

void Gpu::vacate(const Launch& launch, std::uint32_t multiprocessor) {
  const Load freed = load_of(launch.program(), launch.shape());
  Load& load = multiprocessors_[multiprocessor];
  load = {load.threads - freed.threads, load.shared - freed.shared, load.blocks - 1};
  ring_by(now());
}

std::optional<std::uint32_t> Gpu::emptiest(const Multiprocessors& allowed, const Load& need) const {
  std::optional<std::uint32_t> best;
  for (std::uint32_t index = 0; index < multiprocessors_.size(); ++index) {
    const Load& load = multiprocessors_[index];
    if (allowed[index] && (!best || load.threads < multiprocessors_[*best].threads) && room(load, need) > 0) {
      best = index;
    }
  }
  return best;
}

// A kernel with blocks left over keeps those behind it off its multiprocessors, even if theirs would fit.
void Gpu::ring() {
  Multiprocessors claimed;
  for (Launch* launch : launches_) {
    const Load need = load_of(launch->program(), launch->shape());
    if (launch->shape().cooperative && launch->has_waiting_blocks() &&
        !fits_at_once(*launch, launch->placement().multiprocessors & ~claimed)) {
      claimed |= launch->placement().multiprocessors;
    }
    while (launch->has_waiting_blocks()) {
      const auto index = emptiest(launch->placement().multiprocessors & ~claimed, need);
      if (!index) {
        claimed |= launch->placement().multiprocessors;
        break;
      }
      Load& load = multiprocessors_[*index];
      load = {load.threads + need.threads, load.shared + need.shared, load.blocks + 1};
      launch->start_block(*index);
    }
  }
  std::erase_if(launches_, [](const Launch* launch) { return !launch->has_waiting_blocks(); });
}

std::vector<StuckThreads> Gpu::stuck() const {
  std::vector<StuckThreads> groups;
  for (const Waiting* work : waiting_) std::ranges::move(work->stuck(), std::back_inserter(groups));
  return groups;
}

}  // namespace verbatim::gpu
