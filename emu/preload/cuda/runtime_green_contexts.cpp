// The CUDA runtime: execution contexts, which are the driver's primary and green ones.
#include "emu/preload/cuda/green_contexts.hpp"
#include "emu/preload/cuda/runtime.hpp"

#if CUDART_VERSION >= 13010

using namespace verbatim::preload;

namespace {

static_assert(sizeof(cudaDevResource) == sizeof(CUdevResource) &&
              sizeof(cudaDevSmResourceGroupParams) == sizeof(CU_DEV_SM_RESOURCE_GROUP_PARAMS));

CUdevResource* as_driver(cudaDevResource* resource) { return reinterpret_cast<CUdevResource*>(resource); }
const CUdevResource* as_driver(const cudaDevResource* resource) {
  return reinterpret_cast<const CUdevResource*>(resource);
}

// Null would mean the current context to the simulator.
template <class... Arguments>
cudaError_t forward_to(cudaExecutionContext_t context, Call kind, Arguments... arguments) {
  return context == nullptr ? finish(cudaErrorInvalidValue) : forward(kind, context, arguments...);
}

}  // namespace

cudaError_t cudaDeviceGetDevResource(int device, cudaDevResource* resource, cudaDevResourceType type) {
  return finish(green::resource_of_device(device, as_driver(resource), type));
}
cudaError_t cudaExecutionCtxGetDevResource(cudaExecutionContext_t context, cudaDevResource* resource,
                                           cudaDevResourceType type) {
  return finish(green::resource_of_context(std::bit_cast<std::uint64_t>(context), as_driver(resource), type));
}
cudaError_t cudaStreamGetDevResource(cudaStream_t stream, cudaDevResource* resource,
                                     cudaDevResourceType type) {
  return finish(green::resource_of_stream(stream, as_driver(resource), type));
}

cudaError_t cudaDevSmResourceSplitByCount(cudaDevResource* result, unsigned* groups,
                                          const cudaDevResource* input, cudaDevResource* remainder,
                                          unsigned flags, unsigned least) {
  return finish(
      green::split_by_count(as_driver(result), groups, as_driver(input), as_driver(remainder), flags, least));
}

cudaError_t cudaDevSmResourceSplit(cudaDevResource* result, unsigned groups, const cudaDevResource* input,
                                   cudaDevResource* remainder, unsigned flags,
                                   cudaDevSmResourceGroupParams* parameters) {
  return finish(green::split(as_driver(result), groups, as_driver(input), as_driver(remainder), flags,
                             reinterpret_cast<CU_DEV_SM_RESOURCE_GROUP_PARAMS*>(parameters)));
}

cudaError_t cudaDevResourceGenerateDesc(cudaDevResourceDesc_t* descriptor, cudaDevResource* resources,
                                        unsigned count) {
  return finish(green::generate_descriptor(reinterpret_cast<CUdevResourceDesc*>(descriptor),
                                           as_driver(resources), count));
}

cudaError_t cudaGreenCtxCreate(cudaExecutionContext_t* context, cudaDevResourceDesc_t descriptor, int device,
                               unsigned flags) {
  if (flags != 0) return finish(cudaErrorInvalidValue);
  return finish(green::create_context(reinterpret_cast<CUgreenCtx*>(context),
                                      reinterpret_cast<CUdevResourceDesc>(descriptor), device));
}

cudaError_t cudaDeviceGetExecutionCtx(cudaExecutionContext_t* context, int device) {
  const int status = check_device(device);
  return status != 0 ? finish(status)
                     : give(context, std::bit_cast<cudaExecutionContext_t>(primary_context(device)));
}

cudaError_t cudaExecutionCtxGetDevice(int* device, cudaExecutionContext_t context) {
  verbatim::protocol::ContextResources unused{};
  const cudaError_t error = forward_to(context, Call::kDescribeContext, &unused);
  return error != cudaSuccess ? error : give(device, device_of(std::bit_cast<std::uint64_t>(context)));
}

cudaError_t cudaExecutionCtxGetId(cudaExecutionContext_t context, unsigned long long* id) {
  int device = 0;
  const cudaError_t error = cudaExecutionCtxGetDevice(&device, context);
  return error != cudaSuccess ? error : give(id, std::bit_cast<unsigned long long>(context));
}

// A green context's streams never wait for the default stream.
cudaError_t cudaExecutionCtxStreamCreate(cudaStream_t* stream, cudaExecutionContext_t context, unsigned flags,
                                         int priority) {
  if (context == nullptr) return finish(cudaErrorInvalidValue);
  const bool blocking =
      (flags & cudaStreamNonBlocking) == 0 && is_primary(std::bit_cast<std::uint64_t>(context));
  return finish(create(stream, Call::kCreateStream, context, blocking, priority));
}

cudaError_t cudaExecutionCtxDestroy(cudaExecutionContext_t context) {
  return forward_to(context, Call::kDestroyContext);
}
cudaError_t cudaExecutionCtxSynchronize(cudaExecutionContext_t context) {
  return forward_to(context, Call::kAwaitContext);
}
cudaError_t cudaExecutionCtxRecordEvent(cudaExecutionContext_t context, cudaEvent_t event) {
  return forward_to(context, Call::kContextRecordEvent, event);
}
cudaError_t cudaExecutionCtxWaitEvent(cudaExecutionContext_t context, cudaEvent_t event) {
  return forward_to(context, Call::kContextWaitEvent, event);
}

#endif
