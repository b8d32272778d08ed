// The CUDA driver API: green contexts, which confine kernels to some of the multiprocessors.
#include <algorithm>
#include <bitset>
#include <cstring>
#include <span>

#include "emu/preload/cuda/driver.hpp"

#if CUDA_VERSION >= 12050

using namespace verbatim::preload;
using namespace verbatim::preload::driver;

namespace {

using Set = std::bitset<8 * sizeof(verbatim::protocol::MultiprocessorSet)>;

// On compute capability 9.0 partitions come in eights, or in twos if they need not be scheduled together.
constexpr unsigned kGranularity = 8;
constexpr unsigned kFineGranularity = 2;

// What Verbatim keeps in the part of a resource that is opaque to programs.
struct Opaque {
  Set multiprocessors;
  bool may_split;
};

Opaque opaque_of(const CUdevResource& resource) {
  Opaque opaque{};
  std::memcpy(static_cast<void*>(&opaque), resource._internal_padding, sizeof opaque);
  return opaque;
}

CUdevResource resource_of(const Opaque& opaque) {
  CUdevResource resource{};
  resource.type = CU_DEV_RESOURCE_TYPE_SM;
  resource.sm.smCount = static_cast<unsigned>(opaque.multiprocessors.count());
#if CUDA_VERSION >= 13000
  resource.sm.minSmPartitionSize = resource.sm.smCoscheduledAlignment = kGranularity;
#endif
  std::memcpy(resource._internal_padding, &opaque, sizeof opaque);
  return resource;
}

Set take(Set& from, unsigned count) {
  Set taken;
  for (std::size_t index = 0; index < from.size() && taken.count() < count; ++index)
    taken[index] = from[index];
  from &= ~taken;
  return taken;
}

template <class Handle>
CUresult get_resource(Handle context, CUdevResource* resource, CUdevResourceType type) {
  if (type != CU_DEV_RESOURCE_TYPE_SM) return CUDA_ERROR_INVALID_RESOURCE_TYPE;
  const Reply reply = cuda_call(Call::kDescribeContext, context);
  return reply.status != 0 ? finish(reply.status)
                           : give(resource, resource_of({std::bit_cast<Set>(reply.values), true}));
}

}  // namespace

CUresult cuDeviceGetDevResource(CUdevice device, CUdevResource* resource, CUdevResourceType type) {
  return device == 0 ? get_resource(verbatim::protocol::kPrimaryContext, resource, type)
                     : CUDA_ERROR_INVALID_DEVICE;
}
CUresult cuCtxGetDevResource(CUcontext context, CUdevResource* resource, CUdevResourceType type) {
  return get_resource(context, resource, type);
}
CUresult cuGreenCtxGetDevResource(CUgreenCtx context, CUdevResource* resource, CUdevResourceType type) {
  return get_resource(context, resource, type);
}

CUresult cuDevSmResourceSplitByCount(CUdevResource* result, unsigned* groups, const CUdevResource* input,
                                     CUdevResource* remaining, unsigned flags, unsigned least) {
  if (groups == nullptr || input == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (input->type != CU_DEV_RESOURCE_TYPE_SM) return CUDA_ERROR_INVALID_RESOURCE_TYPE;
  auto [left, may_split] = opaque_of(*input);
  if (!may_split || least > left.count()) return CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION;
  constexpr unsigned kIgnoreCoscheduling = 1;
  const unsigned step = (flags & kIgnoreCoscheduling) != 0 ? kFineGranularity : kGranularity;
  const unsigned size = (std::max(least, 1U) + step - 1) / step * step;
  const auto possible = static_cast<unsigned>(left.count() / size);
  *groups = result == nullptr ? possible : std::min(*groups, possible);
  if (result == nullptr) return CUDA_SUCCESS;
  for (CUdevResource& group : std::span(result, *groups)) group = resource_of({take(left, size), false});
  if (remaining != nullptr) *remaining = resource_of({left, false});
  return CUDA_SUCCESS;
}

// CUDA has no call that frees a descriptor.
CUresult cuDevResourceGenerateDesc(CUdevResourceDesc* descriptor, CUdevResource* resources, unsigned count) {
  if (descriptor == nullptr || resources == nullptr) return CUDA_ERROR_INVALID_VALUE;
  Set all;
  for (const CUdevResource& resource : std::span(resources, count)) {
    if (resource.type != CU_DEV_RESOURCE_TYPE_SM) return CUDA_ERROR_INVALID_RESOURCE_TYPE;
    all |= opaque_of(resource).multiprocessors;
  }
  if (all.none()) return CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION;
  *descriptor = reinterpret_cast<CUdevResourceDesc>(new Set(all));
  return CUDA_SUCCESS;
}

CUresult cuGreenCtxCreate(CUgreenCtx* context, CUdevResourceDesc descriptor, CUdevice device,
                          unsigned flags) {
  if (device != 0) return CUDA_ERROR_INVALID_DEVICE;
  if (descriptor == nullptr || flags != CU_GREEN_CTX_DEFAULT_STREAM) return CUDA_ERROR_INVALID_VALUE;
  const auto words =
      std::bit_cast<verbatim::protocol::MultiprocessorSet>(*reinterpret_cast<const Set*>(descriptor));
  return finish(create(context, Call::kCreateContext, words[0], words[1], words[2]));
}

CUresult cuGreenCtxDestroy(CUgreenCtx context) { return forward(Call::kDestroyContext, context); }
CUresult cuCtxFromGreenCtx(CUcontext* context, CUgreenCtx green) {
  return give(context, std::bit_cast<CUcontext>(green));
}

CUresult cuGreenCtxStreamCreate(CUstream* stream, CUgreenCtx context, unsigned flags, int priority) {
  if (context == nullptr || flags != CU_STREAM_NON_BLOCKING) return CUDA_ERROR_INVALID_VALUE;
  return finish(create(stream, Call::kCreateStream, false, priority, context));
}

#endif
