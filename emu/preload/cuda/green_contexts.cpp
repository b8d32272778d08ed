#include "emu/preload/cuda/green_contexts.hpp"

#include <algorithm>
#include <bitset>
#include <cstring>
#include <span>

#if CUDA_VERSION >= 12050

namespace verbatim::preload::green {
namespace {

using protocol::ContextResources;
using Set = std::bitset<8 * sizeof(protocol::MultiprocessorSet)>;

// On compute capability 9.0 partitions come in eights, or in twos if they need not be scheduled together.
constexpr unsigned kGranularity = 8;
constexpr unsigned kFineGranularity = 2;

// What Verbatim keeps in the part of a resource that is opaque to programs.
struct Opaque {
  Set multiprocessors;
  bool may_split;
  std::uint32_t work_queues;
};

Opaque opaque_of(const CUdevResource& resource) {
  Opaque opaque{};
  std::memcpy(static_cast<void*>(&opaque), resource._internal_padding, sizeof opaque);
  return opaque;
}

CUdevResource resource_of(int type, const Opaque& opaque) {
  CUdevResource resource{};
  resource.type = static_cast<CUdevResourceType>(type);
  std::memcpy(resource._internal_padding, &opaque, sizeof opaque);
  return resource;
}

CUdevResource multiprocessors(const Set& set, bool may_split,
                              [[maybe_unused]] unsigned alignment = kGranularity) {
  if (set.none()) return {};
  CUdevResource resource = resource_of(CU_DEV_RESOURCE_TYPE_SM, {set, may_split, 0});
  resource.sm.smCount = static_cast<unsigned>(set.count());
#if CUDA_VERSION >= 13000
  resource.sm.minSmPartitionSize = resource.sm.smCoscheduledAlignment = alignment;
#endif
  return resource;
}

Set take(Set& from, unsigned count) {
  Set taken;
  for (std::size_t index = 0; index < from.size() && taken.count() < count; ++index)
    taken[index] = from[index];
  from &= ~taken;
  return taken;
}

// False for a type that this toolkit does not have.
bool add_work_queues([[maybe_unused]] const CUdevResource& resource, [[maybe_unused]] ContextResources& all) {
#if CUDA_VERSION >= 13010
  if (resource.type == CU_DEV_RESOURCE_TYPE_WORKQUEUE) {
    all.work_queues |= opaque_of(resource).work_queues;
    return true;
  }
  if (resource.type == CU_DEV_RESOURCE_TYPE_WORKQUEUE_CONFIG) {
    if (resource.wqConfig.sharingScope == CU_WORKQUEUE_SCOPE_GREEN_CTX_BALANCED)
      all.balanced_queues = std::max(resource.wqConfig.wqConcurrencyLimit, 1U);
    return true;
  }
#endif
  return false;
}

}  // namespace

int resource_of_context(std::uint64_t context, CUdevResource* resource, int type) {
  if (resource == nullptr || context == 0) return protocol::kInvalidValue;
  ContextResources has{};
  const Reply reply = cuda_call(Call::kDescribeContext, context, &has);
  if (reply.status != protocol::kSuccess) return reply.status;
  switch (type) {
    case CU_DEV_RESOURCE_TYPE_SM:
      *resource = multiprocessors(std::bit_cast<Set>(has.multiprocessors), true);
      break;
#if CUDA_VERSION >= 13010
    case CU_DEV_RESOURCE_TYPE_WORKQUEUE: *resource = resource_of(type, {{}, false, has.work_queues}); break;
    case CU_DEV_RESOURCE_TYPE_WORKQUEUE_CONFIG:
      *resource = resource_of(type, {});
      resource->wqConfig = {
          static_cast<CUdevice>(reply.values[0]), static_cast<unsigned>(std::popcount(has.work_queues)),
          has.balanced_queues > 0 ? CU_WORKQUEUE_SCOPE_GREEN_CTX_BALANCED : CU_WORKQUEUE_SCOPE_DEVICE_CTX};
      break;
#endif
    default: return protocol::kInvalidResourceType;
  }
  return protocol::kSuccess;
}

int resource_of_device(int device, CUdevResource* resource, int type) {
  return resource_of_context(primary_context(device), resource, type);
}

int resource_of_stream(CUstream stream, CUdevResource* resource, int type) {
  if (type != CU_DEV_RESOURCE_TYPE_SM) return protocol::kInvalidResourceType;
  const Reply reply = cuda_call(Call::kDescribeStream, stream);
  return reply.status != protocol::kSuccess ? reply.status
                                            : resource_of_context(reply.values[0], resource, type);
}

int split_by_count(CUdevResource* result, unsigned* groups, const CUdevResource* input,
                   CUdevResource* remainder, unsigned flags, unsigned least) {
  if (groups == nullptr || input == nullptr) return protocol::kInvalidValue;
  if (input->type != CU_DEV_RESOURCE_TYPE_SM) return protocol::kInvalidResourceType;
  Set left = opaque_of(*input).multiprocessors;
  if (!opaque_of(*input).may_split || least > left.count()) return protocol::kInvalidResourceConfiguration;
  constexpr unsigned kIgnoreCoscheduling = 1;
  const unsigned step = (flags & kIgnoreCoscheduling) != 0 ? kFineGranularity : kGranularity;
  const unsigned size = (std::max(least, 1U) + step - 1) / step * step;
  const auto possible = static_cast<unsigned>(left.count() / size);
  *groups = result == nullptr ? possible : std::min(*groups, possible);
  if (result == nullptr) return protocol::kSuccess;
  for (CUdevResource& group : std::span(result, *groups))
    group = multiprocessors(take(left, size), false, step);
  if (remainder != nullptr) *remainder = multiprocessors(left, false);
  return protocol::kSuccess;
}

#if CUDA_VERSION >= 13010
int split(CUdevResource* result, unsigned groups, const CUdevResource* input, CUdevResource* remainder,
          unsigned flags, CU_DEV_SM_RESOURCE_GROUP_PARAMS* parameters) {
  constexpr unsigned kLargestCluster = 32;
  constexpr unsigned kBackfill = 1;
  if (input == nullptr || parameters == nullptr || flags != 0) return protocol::kInvalidValue;
  if (input->type != CU_DEV_RESOURCE_TYPE_SM) return protocol::kInvalidResourceType;
  Set left = opaque_of(*input).multiprocessors;
  for (unsigned index = 0; index < groups; ++index) {
    CU_DEV_SM_RESOURCE_GROUP_PARAMS& group = parameters[index];
    if (group.coscheduledSmCount == 0) group.coscheduledSmCount = kGranularity;
    if (group.preferredCoscheduledSmCount == 0) group.preferredCoscheduledSmCount = group.coscheduledSmCount;
    const unsigned step = (group.flags & kBackfill) != 0 ? kFineGranularity : group.coscheduledSmCount;
    // A count of 0 asks for as many as there are.
    if (group.smCount == 0) group.smCount = static_cast<unsigned>(left.count()) / step * step;
    if (group.coscheduledSmCount % kFineGranularity != 0 || group.coscheduledSmCount > kLargestCluster ||
        group.smCount % step != 0 || group.smCount > left.count() ||
        (result != nullptr && group.smCount < group.coscheduledSmCount)) {
      return protocol::kInvalidResourceConfiguration;
    }
    const Set taken = take(left, group.smCount);
    if (result == nullptr) continue;
    result[index] = multiprocessors(taken, false, group.coscheduledSmCount);
    result[index].sm.flags = group.flags;
  }
  if (remainder != nullptr) *remainder = multiprocessors(left, false, kFineGranularity);
  return protocol::kSuccess;
}
#endif

// CUDA has no call that frees a descriptor.
int generate_descriptor(CUdevResourceDesc* descriptor, const CUdevResource* resources, unsigned count) {
  if (descriptor == nullptr || resources == nullptr || count == 0) return protocol::kInvalidValue;
  Set set;
  ContextResources all{};
  for (const CUdevResource& resource : std::span(resources, count)) {
    if (resource.type == CU_DEV_RESOURCE_TYPE_SM) {
      set |= opaque_of(resource).multiprocessors;
    } else if (!add_work_queues(resource, all)) {
      return protocol::kInvalidResourceType;
    }
  }
  all.multiprocessors = std::bit_cast<protocol::MultiprocessorSet>(set.any() ? set : ~set);
  *descriptor = reinterpret_cast<CUdevResourceDesc>(new ContextResources(all));
  return protocol::kSuccess;
}

int create_context(CUgreenCtx* context, CUdevResourceDesc descriptor, int device) {
  return create(context, Call::kCreateContext, descriptor, device);
}

}  // namespace verbatim::preload::green

#endif
