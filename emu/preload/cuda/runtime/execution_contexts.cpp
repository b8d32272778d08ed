// Execution contexts, which are the driver's primary and green ones. Their resources have the driver's
// layout.
#include "emu/preload/cuda/runtime/runtime.hpp"

#if CUDART_VERSION >= 13010

using namespace verbatim::preload;
using namespace verbatim::preload::runtime;

namespace {

static_assert(sizeof(cudaDevResource) == sizeof(CUdevResource) &&
              sizeof(cudaDevSmResourceGroupParams) == sizeof(CU_DEV_SM_RESOURCE_GROUP_PARAMS));

// To the driver, null would mean the current context.
template <class Function, class... Arguments>
cudaError_t forward_for(cudaExecutionContext_t context, Function function, Arguments... arguments) {
  return context == nullptr ? finish(cudaErrorInvalidValue) : forward_alone(function, arguments...);
}

// A green context's streams never wait for the default stream.
CUresult create_stream(CUstream* stream, CUcontext context, unsigned flags, int priority) {
  if (word(context) != cuda::primary_context(cuda::device_of(word(context))))
    return cuGreenCtxStreamCreate(stream, as<CUgreenCtx>(context), CU_STREAM_NON_BLOCKING, priority);
  if (const CUresult status = cuCtxPushCurrent_v2(context)) return status;
  const CUresult status = cuStreamCreateWithPriority(stream, flags, priority);
  cuCtxPopCurrent_v2(nullptr);
  return status;
}

}  // namespace

extern "C" {

cudaError_t cudaDeviceGetDevResource(int device, cudaDevResource* resource, cudaDevResourceType type) {
  return forward_alone(cuDeviceGetDevResource, device, resource, type);
}
cudaError_t cudaExecutionCtxGetDevResource(cudaExecutionContext_t context, cudaDevResource* resource,
                                           cudaDevResourceType type) {
  return forward_alone(cuCtxGetDevResource, context, resource, type);
}
cudaError_t cudaStreamGetDevResource(cudaStream_t stream, cudaDevResource* resource,
                                     cudaDevResourceType type) {
  return forward(cuStreamGetDevResource, stream, resource, type);
}

cudaError_t cudaDevSmResourceSplitByCount(cudaDevResource* result, unsigned* groups,
                                          const cudaDevResource* input, cudaDevResource* remainder,
                                          unsigned flags, unsigned least) {
  return forward_alone(cuDevSmResourceSplitByCount, result, groups, input, remainder, flags, least);
}
cudaError_t cudaDevSmResourceSplit(cudaDevResource* result, unsigned groups, const cudaDevResource* input,
                                   cudaDevResource* remainder, unsigned flags,
                                   cudaDevSmResourceGroupParams* parameters) {
  return forward_alone(cuDevSmResourceSplit, result, groups, input, remainder, flags, parameters);
}
cudaError_t cudaDevResourceGenerateDesc(cudaDevResourceDesc_t* descriptor, cudaDevResource* resources,
                                        unsigned count) {
  return forward_alone(cuDevResourceGenerateDesc, descriptor, resources, count);
}

cudaError_t cudaGreenCtxCreate(cudaExecutionContext_t* context, cudaDevResourceDesc_t descriptor, int device,
                               unsigned flags) {
  if (flags != 0) return finish(cudaErrorInvalidValue);
  return forward_alone(cuGreenCtxCreate, context, descriptor, device, CU_GREEN_CTX_DEFAULT_STREAM);
}
cudaError_t cudaDeviceGetExecutionCtx(cudaExecutionContext_t* context, int device) {
  return finish(primary_context_of(device, as<CUcontext*>(context)));
}

cudaError_t cudaExecutionCtxGetDevice(int* device, cudaExecutionContext_t context) {
  return forward_for(context, cuCtxGetDevice_v2, device, context);
}
cudaError_t cudaExecutionCtxGetId(cudaExecutionContext_t context, unsigned long long* id) {
  return forward_for(context, cuCtxGetId, context, id);
}
cudaError_t cudaExecutionCtxStreamCreate(cudaStream_t* stream, cudaExecutionContext_t context, unsigned flags,
                                         int priority) {
  return forward_for(context, create_stream, stream, context, flags, priority);
}
cudaError_t cudaExecutionCtxDestroy(cudaExecutionContext_t context) {
  return forward_for(context, cuCtxDestroy_v2, context);
}
cudaError_t cudaExecutionCtxSynchronize(cudaExecutionContext_t context) {
  return forward_for(context, cuCtxSynchronize_v2, context);
}
cudaError_t cudaExecutionCtxRecordEvent(cudaExecutionContext_t context, cudaEvent_t event) {
  return forward_for(context, cuCtxRecordEvent, context, event);
}
cudaError_t cudaExecutionCtxWaitEvent(cudaExecutionContext_t context, cudaEvent_t event) {
  return forward_for(context, cuCtxWaitEvent, context, event);
}
}

#endif
