// Green contexts, which confine kernels to some multiprocessors and work queues.
#include <algorithm>
#include <bitset>

#include "emu/preload/cuda/driver/driver.hpp"

#if CUDA_VERSION >= 12050

using namespace verbatim::preload;
using namespace verbatim::preload::driver;

namespace {

using cuda::ContextResources;
using Set = std::bitset<8 * sizeof(cuda::MultiprocessorSet)>;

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

CUresult give_resource(CUdevResource* resource, CUdevResourceType type,
                       const cuda::DescribeContext& context) {
  const ContextResources& has = context.resources;
  switch (type) {
    case CU_DEV_RESOURCE_TYPE_SM:
      *resource = multiprocessors(std::bit_cast<Set>(has.multiprocessors), true);
      break;
#if CUDA_VERSION >= 13010
    case CU_DEV_RESOURCE_TYPE_WORKQUEUE: *resource = resource_of(type, {{}, false, has.work_queues}); break;
    case CU_DEV_RESOURCE_TYPE_WORKQUEUE_CONFIG:
      *resource = resource_of(type, {});
      resource->wqConfig = {
          static_cast<CUdevice>(cuda::device_of(context.context)),
          static_cast<unsigned>(std::popcount(has.work_queues)),
          has.balanced_queues > 0 ? CU_WORKQUEUE_SCOPE_GREEN_CTX_BALANCED : CU_WORKQUEUE_SCOPE_DEVICE_CTX};
      break;
#endif
    default: return CUDA_ERROR_INVALID_RESOURCE_TYPE;
  }
  return CUDA_SUCCESS;
}

}  // namespace

extern "C" {

CUresult cuCtxGetDevResource(CUcontext context, CUdevResource* resource, CUdevResourceType type) {
  if (resource == nullptr || context == nullptr) return CUDA_ERROR_INVALID_VALUE;
  cuda::DescribeContext described{word(context)};
  const CUresult status = send(described);
  return status != CUDA_SUCCESS ? status : give_resource(resource, type, described);
}

CUresult cuGreenCtxGetDevResource(CUgreenCtx context, CUdevResource* resource, CUdevResourceType type) {
  return cuCtxGetDevResource(as<CUcontext>(context), resource, type);
}

CUresult cuDeviceGetDevResource(CUdevice device, CUdevResource* resource, CUdevResourceType type) {
  CUcontext primary = nullptr;
  if (const CUresult status = cuDevicePrimaryCtxRetain(&primary, device)) return status;
  const CUresult status = cuCtxGetDevResource(primary, resource, type);
  cuDevicePrimaryCtxRelease_v2(device);
  return status;
}

CUresult cuDevSmResourceSplitByCount(CUdevResource* result, unsigned* groups, const CUdevResource* input,
                                     CUdevResource* remainder, unsigned flags, unsigned least) {
  if (groups == nullptr || input == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (input->type != CU_DEV_RESOURCE_TYPE_SM) return CUDA_ERROR_INVALID_RESOURCE_TYPE;
  Set left = opaque_of(*input).multiprocessors;
  if (!opaque_of(*input).may_split || least > left.count()) return CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION;
  constexpr unsigned kIgnoreCoscheduling = 1;
  const unsigned step = (flags & kIgnoreCoscheduling) != 0 ? kFineGranularity : kGranularity;
  const unsigned size = (std::max(least, 1U) + step - 1) / step * step;
  const auto possible = static_cast<unsigned>(left.count() / size);
  *groups = result == nullptr ? possible : std::min(*groups, possible);
  if (result == nullptr) return CUDA_SUCCESS;
  for (CUdevResource& group : std::span(result, *groups))
    group = multiprocessors(take(left, size), false, step);
  if (remainder != nullptr) *remainder = multiprocessors(left, false);
  return CUDA_SUCCESS;
}

#if CUDA_VERSION >= 13010
CUresult cuStreamGetDevResource(CUstream stream, CUdevResource* resource, CUdevResourceType type) {
  if (type != CU_DEV_RESOURCE_TYPE_SM) return CUDA_ERROR_INVALID_RESOURCE_TYPE;
  CUcontext context = nullptr;
  const CUresult status = cuStreamGetCtx(stream, &context);
  return status != CUDA_SUCCESS ? status : cuCtxGetDevResource(context, resource, type);
}

CUresult cuDevSmResourceSplit(CUdevResource* result, unsigned groups, const CUdevResource* input,
                              CUdevResource* remainder, unsigned flags,
                              CU_DEV_SM_RESOURCE_GROUP_PARAMS* parameters) {
  constexpr unsigned kLargestCluster = 32;
  constexpr unsigned kBackfill = 1;
  if (input == nullptr || parameters == nullptr || flags != 0) return CUDA_ERROR_INVALID_VALUE;
  if (input->type != CU_DEV_RESOURCE_TYPE_SM) return CUDA_ERROR_INVALID_RESOURCE_TYPE;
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
      return CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION;
    }
    const Set taken = take(left, group.smCount);
    if (result == nullptr) continue;
    result[index] = multiprocessors(taken, false, group.coscheduledSmCount);
    result[index].sm.flags = group.flags;
  }
  if (remainder != nullptr) *remainder = multiprocessors(left, false, kFineGranularity);
  return CUDA_SUCCESS;
}
#endif

// CUDA has no call that frees a descriptor.
CUresult cuDevResourceGenerateDesc(CUdevResourceDesc* descriptor, CUdevResource* resources, unsigned count) {
  if (descriptor == nullptr || resources == nullptr || count == 0) return CUDA_ERROR_INVALID_VALUE;
  Set set;
  ContextResources all{};
  for (const CUdevResource& resource : std::span(resources, count)) {
    if (resource.type == CU_DEV_RESOURCE_TYPE_SM) {
      set |= opaque_of(resource).multiprocessors;
    } else if (!add_work_queues(resource, all)) {
      return CUDA_ERROR_INVALID_RESOURCE_TYPE;
    }
  }
  all.multiprocessors = std::bit_cast<cuda::MultiprocessorSet>(set.any() ? set : ~set);
  *descriptor = reinterpret_cast<CUdevResourceDesc>(new ContextResources(all));
  return CUDA_SUCCESS;
}

CUresult cuGreenCtxCreate(CUgreenCtx* context, CUdevResourceDesc descriptor, CUdevice device,
                          unsigned flags) {
  if (descriptor == nullptr || flags != CU_GREEN_CTX_DEFAULT_STREAM) return CUDA_ERROR_INVALID_VALUE;
  return fetch(
      context,
      cuda::CreateGreenContext{static_cast<std::uint32_t>(device), *as<ContextResources*>(descriptor)},
      &cuda::CreateGreenContext::context);
}

CUresult cuGreenCtxDestroy(CUgreenCtx context) { return cuCtxDestroy_v2(as<CUcontext>(context)); }
CUresult cuCtxFromGreenCtx(CUcontext* context, CUgreenCtx green) { return give(context, green); }
CUresult cuGreenCtxRecordEvent(CUgreenCtx context, CUevent event) {
  return cuCtxRecordEvent(as<CUcontext>(context), event);
}
CUresult cuGreenCtxWaitEvent(CUgreenCtx context, CUevent event) {
  return cuCtxWaitEvent(as<CUcontext>(context), event);
}

CUresult cuGreenCtxStreamCreate(CUstream* stream, CUgreenCtx context, unsigned flags, int priority) {
  if (context == nullptr || flags != CU_STREAM_NON_BLOCKING) return CUDA_ERROR_INVALID_VALUE;
  return fetch(stream, cuda::CreateStream{word(context), 0, priority}, &cuda::CreateStream::stream);
}

CUresult cuStreamGetGreenCtx(CUstream stream, CUgreenCtx* green) {
  cuda::DescribeStream described{handle_of(stream)};
  const CUresult status = send(described);
  return give(green, described.green != 0 ? described.context : 0, status);
}

// The context of a green stream is here its primary one.
CUresult cuStreamGetCtx_v2(CUstream stream, CUcontext* context, CUgreenCtx* green) {
  cuda::DescribeStream described{handle_of(stream)};
  if (const CUresult status = send(described)) return status;
  offer(context,
        described.green != 0 ? cuda::primary_context(cuda::device_of(described.context)) : described.context);
  offer(green, described.green != 0 ? described.context : 0);
  return CUDA_SUCCESS;
}
}

#endif
