// Green contexts, which confine kernels to some of a GPU's multiprocessors and hardware work queues.
//
// The structs are requests that a process sends to the simulator. See handlers.hpp for how they are served.
#include <algorithm>
#include <numeric>

#include "emu/cuda/handlers.hpp"

namespace verbatim::protocol::cuda {

struct CreateGreenContext {
  std::uint32_t device;
  ContextResources resources;
  Handle context;  // out
};

}  // namespace verbatim::protocol::cuda

namespace verbatim::cuda {
namespace {

constexpr std::size_t kBitsPerMaskWord = 64;

// A balanced context is one that asked for CU_WORKQUEUE_SCOPE_GREEN_CTX_BALANCED, and so wants work queues of
// its own. This chooses the `count` work queues that the fewest balanced contexts use. Ties go to the highest
// queues, because ordinary streams start from the lowest.
gpu::WorkQueueSet least_shared_queues(const Session& session, const Context& primary, std::uint32_t count) {
  const auto count_balanced_users = [&](std::size_t queue) {
    return std::ranges::count_if(session.contexts, [&](const auto& entry) {
      const Context& context = entry.second;
      return context.state == primary.state && context.has_balanced_queues && context.work_queues[queue];
    });
  };
  std::vector<std::size_t> queues(primary.work_queues.count());
  std::iota(queues.rbegin(), queues.rend(), 0);
  std::ranges::stable_sort(queues, {}, count_balanced_users);
  queues.resize(std::min<std::size_t>(count, queues.size()));
  gpu::WorkQueueSet chosen;
  for (const std::size_t queue : queues) chosen.set(queue);
  return chosen;
}

// A green context retains its device's primary context for as long as it exists.
void create_green_context(Call& call, requests::CreateGreenContext& request) {
  Session& session = call.session;
  Device& device = session.device(request.device);
  const requests::ContextResources& resources = request.resources;
  gpu::MultiprocessorSet multiprocessors;
  for (std::size_t index = 0; index < device.gpu->profile().multiprocessor_count; ++index) {
    const std::uint64_t word = resources.multiprocessors.at(index / kBitsPerMaskWord);
    multiprocessors[index] = ((word >> (index % kBitsPerMaskWord)) & 1) != 0;
  }
  require(multiprocessors.any());
  ++device.primary_retain_count;
  const Context& primary = find_context(session, primary_context(request.device));
  gpu::WorkQueueSet queues = gpu::WorkQueueSet(resources.work_queue_mask) & primary.work_queues;
  queues |= least_shared_queues(session, primary, resources.balanced_queue_count);
  request.context = requests::context_handle(request.device, session.new_handle());
  add_context(session, {.handle = request.context,
                        .id = session.new_handle(),
                        .state = primary.state,
                        .multiprocessors = multiprocessors,
                        .work_queues = queues.any() ? queues : primary.work_queues,
                        .is_green = true,
                        .has_balanced_queues = resources.balanced_queue_count > 0});
}

}  // namespace

requests::ContextResources resources_of(const Context& context) {
  requests::ContextResources resources{};
  for (std::size_t index = 0; index < kBitsPerMaskWord * resources.multiprocessors.size(); ++index) {
    if (context.multiprocessors[index])
      resources.multiprocessors.at(index / kBitsPerMaskWord) |= std::uint64_t{1}
                                                                << (index % kBitsPerMaskWord);
  }
  resources.work_queue_mask = static_cast<std::uint32_t>(context.work_queues.to_ulong());
  if (context.has_balanced_queues)
    resources.balanced_queue_count = static_cast<std::uint32_t>(context.work_queues.count());
  return resources;
}

std::vector<Handler> green_context_handlers() { return {make_handler(create_green_context)}; }

}  // namespace verbatim::cuda
