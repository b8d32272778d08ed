#include "emu/gpu/gpu.hpp"

#include <algorithm>
#include <iterator>

namespace verbatim::gpu {
namespace {

constexpr std::uint32_t kBlocksPerMultiprocessor = 32;

}  // namespace

Gpu::Gpu(sim::Scheduler& scheduler, std::uint32_t id, const Profile& profile)
    : AlarmClock(scheduler), Alarm(static_cast<AlarmClock&>(*this)), id_(id), profile_(profile) {}

Gpu::Load Gpu::load_of(const Launch& launch) {
  const auto warps = static_cast<std::uint32_t>((launch.shape().threads() + kWarpSize - 1) / kWarpSize);
  return {warps * kWarpSize, launch.shared_bytes(), 1};
}

void Gpu::add(Launch& launch) {
  multiprocessors_.resize(profile_.multiprocessors);  // most hosts of a large study never run a kernel
  launches_.push_back(&launch);
  ring();
}

void Gpu::remove(const Launch& launch) { std::erase(launches_, &launch); }

void Gpu::vacate(const Launch& launch, std::uint32_t multiprocessor) {
  const Load freed = load_of(launch);
  Load& load = multiprocessors_[multiprocessor];
  load = {load.threads - freed.threads, load.shared - freed.shared, load.blocks - 1};
  ring_by(now());
}

void Gpu::ring() {
  for (Launch* launch : launches_) {
    const Load need = load_of(*launch);
    const auto fits = [&](const Load& load) {
      return load.threads + need.threads <= profile_.threads_per_multiprocessor &&
             load.shared + need.shared <= profile_.shared_per_multiprocessor &&
             load.blocks < kBlocksPerMultiprocessor;
    };
    while (launch->has_waiting_blocks()) {
      const auto emptiest = std::ranges::min_element(
          multiprocessors_, {}, [&](const Load& load) { return fits(load) ? load.threads : UINT32_MAX; });
      if (!fits(*emptiest)) return;
      *emptiest = {emptiest->threads + need.threads, emptiest->shared + need.shared, emptiest->blocks + 1};
      launch->start_block(static_cast<std::uint32_t>(emptiest - multiprocessors_.begin()));
    }
  }
}

std::vector<StuckThreads> Gpu::stuck() const {
  std::vector<StuckThreads> groups;
  for (const Launch* launch : launches_) std::ranges::move(launch->stuck(), std::back_inserter(groups));
  return groups;
}

}  // namespace verbatim::gpu
