// The runtime API's execution contexts, which are the driver's primary and green contexts. Their resource
// structs have the same layout as the driver's.
#include "emu/preload/cuda/runtime/runtime.hpp"

#if CUDART_VERSION >= 13010

using namespace verbatim::preload;
using namespace verbatim::preload::runtime;

namespace {

static_assert(sizeof(cudaDevResource) == sizeof(CUdevResource) &&
              sizeof(cudaDevSmResourceGroupParams) == sizeof(CU_DEV_SM_RESOURCE_GROUP_PARAMS));

// A null context is refused here, because the driver would take it for the current context.
template <class Function, class... Arguments>
cudaError_t call_driver_for_context(cudaExecutionContext_t context, Function function,
                                    Arguments... arguments) {
  return context == nullptr ? record_error(cudaErrorInvalidValue)
                            : call_driver_without_context(function, arguments...);
}

// The streams of a green context never synchronize with the default stream, whatever the flags say.
CUresult create_stream(CUstream* stream, CUcontext context, unsigned flags, int priority) {
  const cuda::Handle handle = to_integer(context);
  const bool is_green = handle != cuda::primary_context(cuda::device_of(handle));
  if (is_green)
    return cuGreenCtxStreamCreate(stream, cast_to<CUgreenCtx>(context), CU_STREAM_NON_BLOCKING, priority);
  if (const CUresult status = cuCtxPushCurrent_v2(context)) return status;
  const CUresult status = cuStreamCreateWithPriority(stream, flags, priority);
  cuCtxPopCurrent_v2(nullptr);
  return status;
}

}  // namespace

extern "C" {

cudaError_t cudaDeviceGetDevResource(int device, cudaDevResource* resource, cudaDevResourceType type) {
  return call_driver_without_context(cuDeviceGetDevResource, device, resource, type);
}
cudaError_t cudaExecutionCtxGetDevResource(cudaExecutionContext_t context, cudaDevResource* resource,
                                           cudaDevResourceType type) {
  return call_driver_without_context(cuCtxGetDevResource, context, resource, type);
}
cudaError_t cudaStreamGetDevResource(cudaStream_t stream, cudaDevResource* resource,
                                     cudaDevResourceType type) {
  return call_driver(cuStreamGetDevResource, stream, resource, type);
}

cudaError_t cudaDevSmResourceSplitByCount(cudaDevResource* result, unsigned* groups,
                                          const cudaDevResource* input, cudaDevResource* remainder,
                                          unsigned flags, unsigned min_count) {
  return call_driver_without_context(cuDevSmResourceSplitByCount, result, groups, input, remainder, flags,
                                     min_count);
}
cudaError_t cudaDevSmResourceSplit(cudaDevResource* result, unsigned groups, const cudaDevResource* input,
                                   cudaDevResource* remainder, unsigned flags,
                                   cudaDevSmResourceGroupParams* parameters) {
  return call_driver_without_context(cuDevSmResourceSplit, result, groups, input, remainder, flags,
                                     parameters);
}
cudaError_t cudaDevResourceGenerateDesc(cudaDevResourceDesc_t* descriptor, cudaDevResource* resources,
                                        unsigned count) {
  return call_driver_without_context(cuDevResourceGenerateDesc, descriptor, resources, count);
}

cudaError_t cudaGreenCtxCreate(cudaExecutionContext_t* context, cudaDevResourceDesc_t descriptor, int device,
                               unsigned flags) {
  if (flags != 0) return record_error(cudaErrorInvalidValue);
  return call_driver_without_context(cuGreenCtxCreate, context, descriptor, device,
                                     CU_GREEN_CTX_DEFAULT_STREAM);
}
cudaError_t cudaDeviceGetExecutionCtx(cudaExecutionContext_t* context, int device) {
  return record_error(primary_context_of(device, cast_to<CUcontext*>(context)));
}

cudaError_t cudaExecutionCtxGetDevice(int* device, cudaExecutionContext_t context) {
  return call_driver_for_context(context, cuCtxGetDevice_v2, device, context);
}
cudaError_t cudaExecutionCtxGetId(cudaExecutionContext_t context, unsigned long long* id) {
  return call_driver_for_context(context, cuCtxGetId, context, id);
}
cudaError_t cudaExecutionCtxStreamCreate(cudaStream_t* stream, cudaExecutionContext_t context, unsigned flags,
                                         int priority) {
  return call_driver_for_context(context, create_stream, stream, context, flags, priority);
}
cudaError_t cudaExecutionCtxDestroy(cudaExecutionContext_t context) {
  return call_driver_for_context(context, cuCtxDestroy_v2, context);
}
cudaError_t cudaExecutionCtxSynchronize(cudaExecutionContext_t context) {
  return call_driver_for_context(context, cuCtxSynchronize_v2, context);
}
cudaError_t cudaExecutionCtxRecordEvent(cudaExecutionContext_t context, cudaEvent_t event) {
  return call_driver_for_context(context, cuCtxRecordEvent, context, event);
}
cudaError_t cudaExecutionCtxWaitEvent(cudaExecutionContext_t context, cudaEvent_t event) {
  return call_driver_for_context(context, cuCtxWaitEvent, context, event);
}
}

#endif
