// The driver API's green contexts, which confine kernels to some multiprocessors (SMs) and work queues, and
// the CUdevResource values that describe those. Resources are split here, without the simulator.
#include <algorithm>
#include <bitset>

#include "emu/preload/cuda/driver/driver.hpp"

#if CUDA_VERSION >= 12050

using namespace verbatim::preload;
using namespace verbatim::preload::driver;

namespace {

using cuda::ContextResources;
using SmSet = std::bitset<8 * sizeof(ContextResources::MultiprocessorMask)>;

// On compute capability 9.0, a partition has a multiple of 8 SMs, or of 2 if its SMs need not be
// co-scheduled, which means able to run one thread block cluster together.
constexpr unsigned kSmGranularity = 8;
constexpr unsigned kFineSmGranularity = 2;

// What Verbatim stores in the padding of a CUdevResource, which is opaque to programs.
struct OpaqueData {
  SmSet multiprocessors;
  bool is_splittable;
  std::uint32_t work_queues;  // One bit for each hardware work queue.
};

OpaqueData opaque_data_of(const CUdevResource& resource) {
  OpaqueData opaque{};
  std::memcpy(static_cast<void*>(&opaque), resource._internal_padding, sizeof opaque);
  return opaque;
}

CUdevResource make_resource(int type, const OpaqueData& opaque) {
  CUdevResource resource{};
  resource.type = static_cast<CUdevResourceType>(type);
  std::memcpy(resource._internal_padding, &opaque, sizeof opaque);
  return resource;
}

CUdevResource make_sm_resource(const SmSet& sms, bool is_splittable,
                               [[maybe_unused]] unsigned alignment = kSmGranularity) {
  if (sms.none()) return {};
  CUdevResource resource =
      make_resource(CU_DEV_RESOURCE_TYPE_SM, {.multiprocessors = sms, .is_splittable = is_splittable});
  resource.sm.smCount = static_cast<unsigned>(sms.count());
#if CUDA_VERSION >= 13000
  resource.sm.minSmPartitionSize = alignment;
  resource.sm.smCoscheduledAlignment = alignment;
#endif
  return resource;
}

// Removes the `count` lowest SMs from a set, and returns them.
SmSet extract_sms(SmSet& available, unsigned count) {
  SmSet extracted;
  for (std::size_t index = 0; index < available.size() && extracted.count() < count; ++index)
    extracted[index] = available[index];
  available &= ~extracted;
  return extracted;
}

// Adds a work queue resource to those of a context. Returns false if the resource is of another type.
bool add_work_queues([[maybe_unused]] const CUdevResource& resource,
                     [[maybe_unused]] ContextResources& combined) {
#if CUDA_VERSION >= 13010
  if (resource.type == CU_DEV_RESOURCE_TYPE_WORKQUEUE) {
    combined.work_queue_mask |= opaque_data_of(resource).work_queues;
    return true;
  }
  if (resource.type == CU_DEV_RESOURCE_TYPE_WORKQUEUE_CONFIG) {
    if (resource.wqConfig.sharingScope == CU_WORKQUEUE_SCOPE_GREEN_CTX_BALANCED)
      combined.balanced_queue_count = std::max(resource.wqConfig.wqConcurrencyLimit, 1U);
    return true;
  }
#endif
  return false;
}

CUresult get_context_resource(CUdevResource* resource, CUdevResourceType type,
                              const cuda::DescribeContext& context) {
  const ContextResources& resources = context.resources;
  switch (type) {
    case CU_DEV_RESOURCE_TYPE_SM:
      *resource = make_sm_resource(std::bit_cast<SmSet>(resources.multiprocessors), /*is_splittable=*/true);
      break;
#if CUDA_VERSION >= 13010
    case CU_DEV_RESOURCE_TYPE_WORKQUEUE:
      *resource = make_resource(type, {.work_queues = resources.work_queue_mask});
      break;
    case CU_DEV_RESOURCE_TYPE_WORKQUEUE_CONFIG:
      *resource = make_resource(type, {});
      resource->wqConfig = {static_cast<CUdevice>(cuda::device_of(context.context)),
                            static_cast<unsigned>(std::popcount(resources.work_queue_mask)),
                            resources.balanced_queue_count > 0 ? CU_WORKQUEUE_SCOPE_GREEN_CTX_BALANCED
                                                               : CU_WORKQUEUE_SCOPE_DEVICE_CTX};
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
  cuda::DescribeContext description{to_integer(context)};
  const CUresult status = send_request(description);
  return status != CUDA_SUCCESS ? status : get_context_resource(resource, type, description);
}

CUresult cuGreenCtxGetDevResource(CUgreenCtx context, CUdevResource* resource, CUdevResourceType type) {
  return cuCtxGetDevResource(cast_to<CUcontext>(context), resource, type);
}

CUresult cuDeviceGetDevResource(CUdevice device, CUdevResource* resource, CUdevResourceType type) {
  CUcontext primary = nullptr;
  if (const CUresult status = cuDevicePrimaryCtxRetain(&primary, device)) return status;
  const CUresult status = cuCtxGetDevResource(primary, resource, type);
  cuDevicePrimaryCtxRelease_v2(device);
  return status;
}

CUresult cuDevSmResourceSplitByCount(CUdevResource* result, unsigned* groups, const CUdevResource* input,
                                     CUdevResource* remainder, unsigned flags, unsigned min_count) {
  if (groups == nullptr || input == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (input->type != CU_DEV_RESOURCE_TYPE_SM) return CUDA_ERROR_INVALID_RESOURCE_TYPE;
  SmSet available = opaque_data_of(*input).multiprocessors;
  if (!opaque_data_of(*input).is_splittable || min_count > available.count())
    return CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION;
  constexpr unsigned kIgnoreCoscheduling = 1;  // CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING
  const unsigned granularity = (flags & kIgnoreCoscheduling) != 0 ? kFineSmGranularity : kSmGranularity;
  const unsigned group_size = (std::max(min_count, 1U) + granularity - 1) / granularity * granularity;
  const auto max_groups = static_cast<unsigned>(available.count() / group_size);
  // With no result array, the call only counts the groups that are possible.
  if (result == nullptr) return set_result(groups, max_groups);
  *groups = std::min(*groups, max_groups);
  for (CUdevResource& group : std::span(result, *groups))
    group = make_sm_resource(extract_sms(available, group_size), /*is_splittable=*/false, granularity);
  if (remainder != nullptr) *remainder = make_sm_resource(available, /*is_splittable=*/false);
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
  constexpr unsigned kMaxCoscheduledSms = 32;
  constexpr unsigned kBackfill = 1;  // CU_DEV_SM_RESOURCE_GROUP_BACKFILL
  if (input == nullptr || parameters == nullptr || flags != 0) return CUDA_ERROR_INVALID_VALUE;
  if (input->type != CU_DEV_RESOURCE_TYPE_SM) return CUDA_ERROR_INVALID_RESOURCE_TYPE;
  SmSet available = opaque_data_of(*input).multiprocessors;
  for (unsigned index = 0; index < groups; ++index) {
    CU_DEV_SM_RESOURCE_GROUP_PARAMS& group = parameters[index];
    if (group.coscheduledSmCount == 0) group.coscheduledSmCount = kSmGranularity;
    if (group.preferredCoscheduledSmCount == 0) group.preferredCoscheduledSmCount = group.coscheduledSmCount;
    const unsigned granularity =
        (group.flags & kBackfill) != 0 ? kFineSmGranularity : group.coscheduledSmCount;
    // A count of 0 asks for as many SMs as are available.
    if (group.smCount == 0)
      group.smCount = static_cast<unsigned>(available.count()) / granularity * granularity;
    const bool has_valid_cluster =
        group.coscheduledSmCount % kFineSmGranularity == 0 && group.coscheduledSmCount <= kMaxCoscheduledSms;
    const bool has_valid_count = group.smCount % granularity == 0 && group.smCount <= available.count();
    const bool is_too_small = result != nullptr && group.smCount < group.coscheduledSmCount;
    if (!has_valid_cluster || !has_valid_count || is_too_small)
      return CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION;
    const SmSet extracted = extract_sms(available, group.smCount);
    if (result == nullptr) continue;
    result[index] = make_sm_resource(extracted, /*is_splittable=*/false, group.coscheduledSmCount);
    result[index].sm.flags = group.flags;
  }
  if (remainder != nullptr)
    *remainder = make_sm_resource(available, /*is_splittable=*/false, kFineSmGranularity);
  return CUDA_SUCCESS;
}
#endif

// A CUdevResourceDesc is a pointer to a ContextResources. It is never freed, because CUDA has no call for
// that.
CUresult cuDevResourceGenerateDesc(CUdevResourceDesc* descriptor, CUdevResource* resources, unsigned count) {
  if (descriptor == nullptr || resources == nullptr || count == 0) return CUDA_ERROR_INVALID_VALUE;
  SmSet sms;
  ContextResources combined{};
  for (const CUdevResource& resource : std::span(resources, count)) {
    if (resource.type == CU_DEV_RESOURCE_TYPE_SM) {
      sms |= opaque_data_of(resource).multiprocessors;
    } else if (!add_work_queues(resource, combined)) {
      return CUDA_ERROR_INVALID_RESOURCE_TYPE;
    }
  }
  if (sms.none()) sms.set();  // Without an SM resource, the context may use all SMs.
  combined.multiprocessors = std::bit_cast<ContextResources::MultiprocessorMask>(sms);
  *descriptor = reinterpret_cast<CUdevResourceDesc>(new ContextResources(combined));
  return CUDA_SUCCESS;
}

CUresult cuGreenCtxCreate(CUgreenCtx* context, CUdevResourceDesc descriptor, CUdevice device,
                          unsigned flags) {
  if (descriptor == nullptr || flags != CU_GREEN_CTX_DEFAULT_STREAM) return CUDA_ERROR_INVALID_VALUE;
  return send_for_result(
      context, cuda::CreateGreenContext{ordinal_of(device), *cast_to<ContextResources*>(descriptor)},
      &cuda::CreateGreenContext::context);
}

CUresult cuGreenCtxDestroy(CUgreenCtx context) { return cuCtxDestroy_v2(cast_to<CUcontext>(context)); }
CUresult cuCtxFromGreenCtx(CUcontext* context, CUgreenCtx green) { return set_result(context, green); }
CUresult cuGreenCtxRecordEvent(CUgreenCtx context, CUevent event) {
  return cuCtxRecordEvent(cast_to<CUcontext>(context), event);
}
CUresult cuGreenCtxWaitEvent(CUgreenCtx context, CUevent event) {
  return cuCtxWaitEvent(cast_to<CUcontext>(context), event);
}

CUresult cuGreenCtxStreamCreate(CUstream* stream, CUgreenCtx context, unsigned flags, int priority) {
  if (context == nullptr || flags != CU_STREAM_NON_BLOCKING) return CUDA_ERROR_INVALID_VALUE;
  return send_for_result(
      stream, cuda::CreateStream{.context = to_integer(context), .is_blocking = 0, .priority = priority},
      &cuda::CreateStream::stream);
}

CUresult cuStreamGetGreenCtx(CUstream stream, CUgreenCtx* green) {
  cuda::DescribeStream description{stream_handle(stream)};
  const CUresult status = send_request(description);
  return set_result(green, description.is_green != 0 ? description.context : 0, status);
}

// For a stream of a green context, this version returns the device's primary context as the ordinary one.
CUresult cuStreamGetCtx_v2(CUstream stream, CUcontext* context, CUgreenCtx* green) {
  cuda::DescribeStream description{stream_handle(stream)};
  if (const CUresult status = send_request(description)) return status;
  const bool is_green = description.is_green != 0;
  const Handle primary = cuda::primary_context(cuda::device_of(description.context));
  set_optional_result(context, is_green ? primary : description.context);
  set_optional_result(green, is_green ? description.context : 0);
  return CUDA_SUCCESS;
}
}

#endif
