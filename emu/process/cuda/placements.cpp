#include "emu/process/cuda/placements.hpp"

#include <algorithm>
#include <numeric>

namespace verbatim::process::cuda {

Placements::Placements(std::uint64_t primary, std::uint64_t first_handle, std::uint32_t multiprocessors,
                       std::uint32_t work_queues)
    : primary_(primary), next_(first_handle) {
  Context& all = contexts_[primary];
  for (std::uint32_t index = 0; index < multiprocessors; ++index) all.multiprocessors.set(index);
  for (std::uint32_t index = 0; index < work_queues; ++index) all.work_queues.set(index);
}

// Those that the fewest balanced contexts have. Ordinary streams fill the queues from the other end.
gpu::WorkQueues Placements::least_shared(std::uint32_t count) const {
  std::vector<std::size_t> queues(contexts_.at(primary_).work_queues.count());
  std::iota(queues.rbegin(), queues.rend(), 0);
  std::ranges::stable_sort(queues, {}, [&](std::size_t queue) {
    return std::ranges::count_if(contexts_, [&](const auto& entry) {
      return entry.second.balanced && entry.second.work_queues[queue];
    });
  });
  gpu::WorkQueues chosen;
  for (std::size_t at = 0; at < std::min<std::size_t>(count, queues.size()); ++at) chosen.set(queues[at]);
  return chosen;
}

std::uint64_t Placements::create(const protocol::ContextResources& wanted) {
  const Context& all = contexts_.at(primary_);
  Context context{{}, wanted.work_queues, wanted.balanced_queues > 0};
  for (std::size_t index = 0; index < 64 * wanted.multiprocessors.size(); ++index)
    context.multiprocessors[index] = (wanted.multiprocessors.at(index / 64) >> index % 64 & 1) != 0;
  context.multiprocessors &= all.multiprocessors;
  if (context.multiprocessors.none()) return 0;
  context.work_queues = (context.work_queues & all.work_queues) | least_shared(wanted.balanced_queues);
  if (context.work_queues.none()) context.work_queues = all.work_queues;
  contexts_[next_] = context;
  return next_++;
}

protocol::ContextResources Placements::describe(std::uint64_t context) const {
  const Context& known = contexts_.at(context);
  protocol::ContextResources resources{
      {},
      static_cast<std::uint32_t>(known.work_queues.to_ulong()),
      static_cast<std::uint32_t>(known.balanced ? known.work_queues.count() : 0)};
  for (std::size_t index = 0; index < 64 * resources.multiprocessors.size(); ++index) {
    if (known.multiprocessors[index])
      resources.multiprocessors.at(index / 64) |= std::uint64_t{1} << index % 64;
  }
  return resources;
}

void Placements::add_stream(gpu::Streams::Id stream, std::int32_t priority, std::uint64_t context) {
  streams_[stream] = {
      context, {std::clamp(priority, protocol::kGreatestPriority, 0), contexts_.at(context).multiprocessors}};
}

std::uint64_t Placements::context_of(gpu::Streams::Id stream, std::uint64_t current) const {
  const auto found = streams_.find(stream);
  if (found != streams_.end()) return found->second.context;
  return exists(current) ? current : primary_;
}

gpu::Placement Placements::of(gpu::Streams::Id stream, std::uint64_t current) const {
  const auto found = streams_.find(stream);
  if (found != streams_.end()) return found->second.placement;
  return {0, contexts_.at(context_of(stream, current)).multiprocessors};
}

}  // namespace verbatim::process::cuda
