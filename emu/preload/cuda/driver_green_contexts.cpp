// The CUDA driver API: green contexts.
#include "emu/preload/cuda/driver.hpp"
#include "emu/preload/cuda/green_contexts.hpp"

#if CUDA_VERSION >= 12050

using namespace verbatim::preload;
using namespace verbatim::preload::driver;

CUresult cuDeviceGetDevResource(CUdevice device, CUdevResource* resource, CUdevResourceType type) {
  return finish(green::resource_of_device(device, resource, type));
}
CUresult cuCtxGetDevResource(CUcontext context, CUdevResource* resource, CUdevResourceType type) {
  return finish(green::resource_of_context(std::bit_cast<std::uint64_t>(context), resource, type));
}
CUresult cuGreenCtxGetDevResource(CUgreenCtx context, CUdevResource* resource, CUdevResourceType type) {
  return cuCtxGetDevResource(reinterpret_cast<CUcontext>(context), resource, type);
}

CUresult cuDevSmResourceSplitByCount(CUdevResource* result, unsigned* groups, const CUdevResource* input,
                                     CUdevResource* remainder, unsigned flags, unsigned least) {
  return finish(green::split_by_count(result, groups, input, remainder, flags, least));
}

#if CUDA_VERSION >= 13010
CUresult cuDevSmResourceSplit(CUdevResource* result, unsigned groups, const CUdevResource* input,
                              CUdevResource* remainder, unsigned flags,
                              CU_DEV_SM_RESOURCE_GROUP_PARAMS* parameters) {
  return finish(green::split(result, groups, input, remainder, flags, parameters));
}
CUresult cuStreamGetDevResource(CUstream stream, CUdevResource* resource, CUdevResourceType type) {
  return finish(green::resource_of_stream(stream, resource, type));
}
#endif

CUresult cuDevResourceGenerateDesc(CUdevResourceDesc* descriptor, CUdevResource* resources, unsigned count) {
  return finish(green::generate_descriptor(descriptor, resources, count));
}

CUresult cuGreenCtxCreate(CUgreenCtx* context, CUdevResourceDesc descriptor, CUdevice device,
                          unsigned flags) {
  if (flags != CU_GREEN_CTX_DEFAULT_STREAM) return CUDA_ERROR_INVALID_VALUE;
  return finish(green::create_context(context, descriptor, device));
}

CUresult cuGreenCtxDestroy(CUgreenCtx context) { return forward(Call::kDestroyContext, context); }
CUresult cuCtxFromGreenCtx(CUcontext* context, CUgreenCtx green) {
  return give(context, reinterpret_cast<CUcontext>(green));
}
CUresult cuGreenCtxRecordEvent(CUgreenCtx context, CUevent event) {
  return forward(Call::kContextRecordEvent, context, event);
}
CUresult cuGreenCtxWaitEvent(CUgreenCtx context, CUevent event) {
  return forward(Call::kContextWaitEvent, context, event);
}

CUresult cuGreenCtxStreamCreate(CUstream* stream, CUgreenCtx context, unsigned flags, int priority) {
  if (context == nullptr || flags != CU_STREAM_NON_BLOCKING) return CUDA_ERROR_INVALID_VALUE;
  return finish(create(stream, Call::kCreateStream, context, false, priority));
}

CUresult cuStreamGetGreenCtx(CUstream stream, CUgreenCtx* green) {
  const Reply reply = cuda_call(Call::kDescribeStream, stream);
  return reply.status != 0
             ? finish(reply.status)
             : give(green, std::bit_cast<CUgreenCtx>(is_primary(reply.values[0]) ? 0 : reply.values[0]));
}

#endif
