// The driver API's context management, and each thread's stack of current contexts.
#include "emu/preload/cuda/driver/driver.hpp"

namespace verbatim::preload::driver {
namespace {

// This is a plain array with no destructor, because exit handlers use CUDA too. Its size is arbitrary.
constinit thread_local std::array<Handle, 256> context_stack{};
thread_local std::size_t context_depth = 0;

CUresult check_context(Handle context) {
  // The handle of a primary context is always valid, so checking it needs no request.
  const std::uint32_t device = cuda::device_of(context);
  if (context == cuda::primary_context(device) && check_device(static_cast<CUdevice>(device)) == CUDA_SUCCESS)
    return CUDA_SUCCESS;
  return context != 0 ? send_request(cuda::DescribeContext{context}) : CUDA_ERROR_INVALID_CONTEXT;
}

}  // namespace

Handle current_context() { return context_depth > 0 ? context_stack.at(context_depth - 1) : 0; }

}  // namespace verbatim::preload::driver

using namespace verbatim::preload;
using namespace verbatim::preload::driver;

extern "C" {

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  if (context == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return set_result(context, cuda::primary_context(ordinal_of(device)),
                    send_request(cuda::RetainPrimaryContext{ordinal_of(device)}));
}
CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  return send_request(cuda::ReleasePrimaryContext{ordinal_of(device)});
}
VERBATIM_ALIAS(cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2);
CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
  return send_request(cuda::ResetPrimaryContext{ordinal_of(device)});
}
VERBATIM_ALIAS(cuDevicePrimaryCtxReset, cuDevicePrimaryCtxReset_v2);

// The flags choose how a host thread waits. They are only stored, because spinning, yielding and blocking all
// take the same simulated time.
CUresult cuDevicePrimaryCtxSetFlags_v2(CUdevice device, unsigned flags) {
  if (const CUresult status = check_device(device)) return status;
  return send_request(cuda::SetContextFlags{cuda::primary_context(ordinal_of(device)), flags});
}
VERBATIM_ALIAS(cuDevicePrimaryCtxSetFlags, cuDevicePrimaryCtxSetFlags_v2);

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  cuda::DescribePrimaryContext primary{ordinal_of(device)};
  const CUresult status = send_request(primary);
  if (const CUresult error = set_result(flags, primary.flags, status)) return error;
  return set_result(active, primary.is_active);
}

CUresult cuCtxCreate_v2(CUcontext* context, unsigned flags, CUdevice device) {
  const CUresult status =
      send_for_result(context, cuda::CreateContext{ordinal_of(device), flags}, &cuda::CreateContext::context);
  return status != CUDA_SUCCESS ? status : cuCtxPushCurrent_v2(*context);
}

// NVIDIA's driver also refuses an execution affinity unless MPS is running.
CUresult cuCtxCreate_v3(CUcontext* context, CUexecAffinityParam* /*affinities*/, int count, unsigned flags,
                        CUdevice device) {
  return count > 0 ? CUDA_ERROR_UNSUPPORTED_EXEC_AFFINITY : cuCtxCreate_v2(context, flags, device);
}

#if CUDA_VERSION >= 12050
CUresult cuCtxCreate_v4(CUcontext* context, CUctxCreateParams* parameters, unsigned flags, CUdevice device) {
  const int affinity_count = parameters != nullptr ? parameters->numExecAffinityParams : 0;
  return cuCtxCreate_v3(context, /*paramsArray=*/nullptr, affinity_count, flags, device);
}
#endif

CUresult cuCtxDestroy_v2(CUcontext context) {
  const CUresult status = send_request(cuda::DestroyContext{to_integer(context)});
  if (status == CUDA_SUCCESS && current_context() == to_integer(context)) --context_depth;
  return status;
}
VERBATIM_ALIAS(cuCtxDestroy, cuCtxDestroy_v2);

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  if (const CUresult status = check_context(to_integer(context))) return status;
  if (context_depth == context_stack.size()) return CUDA_ERROR_OUT_OF_MEMORY;
  context_stack.at(context_depth++) = to_integer(context);
  return CUDA_SUCCESS;
}
VERBATIM_ALIAS(cuCtxPushCurrent, cuCtxPushCurrent_v2);

CUresult cuCtxPopCurrent_v2(CUcontext* context) {
  if (const CUresult status = check_initialized()) return status;
  if (context_depth == 0) return CUDA_ERROR_INVALID_CONTEXT;
  set_optional_result(context, context_stack.at(--context_depth));
  return CUDA_SUCCESS;
}
VERBATIM_ALIAS(cuCtxPopCurrent, cuCtxPopCurrent_v2);

// The context replaces the top of the stack. A null context only removes the top.
CUresult cuCtxSetCurrent(CUcontext context) {
  const CUresult status = context != nullptr ? check_context(to_integer(context)) : check_initialized();
  if (status != CUDA_SUCCESS) return status;
  if (context_depth > 0) --context_depth;
  if (context != nullptr) context_stack.at(context_depth++) = to_integer(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return set_result(context, current_context(), check_initialized());
}

CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext context) {
  if (const CUresult status = check_initialized()) return status;
  const Handle handle = context != nullptr ? to_integer(context) : current_context();
  return set_result(device, cuda::device_of(handle), check_context(handle));
}
CUresult cuCtxGetDevice(CUdevice* device) { return cuCtxGetDevice_v2(device, nullptr); }

CUresult cuCtxGetFlags(unsigned* flags) {
  return send_for_result(flags, cuda::DescribeContext{}, &cuda::DescribeContext::flags);
}
CUresult cuCtxSetFlags(unsigned flags) {
  return send_request(cuda::SetContextFlags{cuda::kCurrentContext, flags});
}
CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  return send_for_result(id, cuda::DescribeContext{to_integer(context)}, &cuda::DescribeContext::id);
}
CUresult cuCtxGetApiVersion(CUcontext context, unsigned* version) {
  constexpr unsigned kContextApiVersion = 3020;  // The API of contexts last changed in CUDA 3.2.
  return set_result(version, kContextApiVersion, send_request(cuda::DescribeContext{to_integer(context)}));
}

CUresult cuCtxGetLimit(std::size_t* value, CUlimit limit) {
  return send_for_result(value, cuda::GetOrSetLimit{.limit = limit}, &cuda::GetOrSetLimit::value);
}
CUresult cuCtxSetLimit(CUlimit limit, std::size_t value) {
  return send_request(cuda::GetOrSetLimit{.limit = limit, .should_set = 1, .value = value});
}

// The configuration is only a preference, and the virtual GPU has no cache.
CUresult cuCtxSetCacheConfig(CUfunc_cache /*preference*/) { return check_current_context(); }

CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  set_optional_result(least, cuda::kLowestPriority);
  set_optional_result(greatest, cuda::kHighestPriority);
  return check_context(current_context());
}

CUresult cuCtxSynchronize_v2(CUcontext context) {
  return send_request(cuda::SynchronizeContext{to_integer(context)});
}
CUresult cuCtxSynchronize() { return cuCtxSynchronize_v2(nullptr); }
CUresult cuCtxRecordEvent(CUcontext context, CUevent event) {
  return send_request(cuda::ContextRecordEvent{to_integer(context), to_integer(event)});
}
CUresult cuCtxWaitEvent(CUcontext context, CUevent event) {
  return send_request(cuda::ContextWaitEvent{to_integer(context), to_integer(event)});
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  return send_request(cuda::SetPeerAccess{.peer_context = to_integer(peer), .should_enable = 1});
}
CUresult cuCtxDisablePeerAccess(CUcontext peer) {
  return send_request(cuda::SetPeerAccess{.peer_context = to_integer(peer), .should_enable = 0});
}
}
