// Contexts, and each thread's stack of them.
#include "emu/preload/cuda/driver/driver.hpp"

namespace verbatim::preload::driver {
namespace {

// With no destructor, since exit handlers use CUDA too.
constinit thread_local std::array<Handle, 256> context_stack{};
thread_local std::size_t context_depth = 0;

CUresult check_context(Handle context) {
  const auto device = static_cast<CUdevice>(cuda::device_of(context));
  if (context == cuda::primary_context(cuda::device_of(context)) && check_device(device) == CUDA_SUCCESS)
    return CUDA_SUCCESS;
  return context != 0 ? send(cuda::DescribeContext{context}) : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult access_limit(CUlimit limit, std::size_t* value, bool sets) {
  if (value == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return fetch(value, cuda::AccessLimit{limit, flag(sets), sets ? *value : 0}, &cuda::AccessLimit::value);
}

std::uint32_t ordinal(CUdevice device) { return static_cast<std::uint32_t>(device); }

}  // namespace

Handle current_context() { return context_depth > 0 ? context_stack.at(context_depth - 1) : 0; }

void forget_context(Handle context) {
  if (current_context() == context) --context_depth;
}

}  // namespace verbatim::preload::driver

using namespace verbatim::preload;
using namespace verbatim::preload::driver;

extern "C" {

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  if (context == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return give(context, cuda::primary_context(ordinal(device)), send(cuda::RetainPrimary{ordinal(device)}));
}
CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) { return send(cuda::ReleasePrimary{ordinal(device)}); }
VERBATIM_SAME_AS(cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2);
CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) { return send(cuda::ResetPrimary{ordinal(device)}); }
VERBATIM_SAME_AS(cuDevicePrimaryCtxReset, cuDevicePrimaryCtxReset_v2);

// The flags choose how a host thread waits, which takes no simulated time.
CUresult cuDevicePrimaryCtxSetFlags_v2(CUdevice device, unsigned flags) {
  if (const CUresult status = check_device(device)) return status;
  return send(cuda::SetContextFlags{cuda::primary_context(ordinal(device)), flags});
}
VERBATIM_SAME_AS(cuDevicePrimaryCtxSetFlags, cuDevicePrimaryCtxSetFlags_v2);

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  cuda::DescribePrimary primary{ordinal(device)};
  const CUresult status = send(primary);
  return give(active, primary.active, give(flags, primary.flags, status));
}

CUresult cuCtxCreate_v2(CUcontext* context, unsigned flags, CUdevice device) {
  const CUresult status =
      fetch(context, cuda::CreateContext{ordinal(device), flags}, &cuda::CreateContext::context);
  return status != CUDA_SUCCESS ? status : cuCtxPushCurrent_v2(*context);
}

// Without MPS, NVIDIA's driver refuses an affinity too.
CUresult cuCtxCreate_v3(CUcontext* context, CUexecAffinityParam* /*affinities*/, int count, unsigned flags,
                        CUdevice device) {
  return count > 0 ? CUDA_ERROR_UNSUPPORTED_EXEC_AFFINITY : cuCtxCreate_v2(context, flags, device);
}

#if CUDA_VERSION >= 12050
CUresult cuCtxCreate_v4(CUcontext* context, CUctxCreateParams* parameters, unsigned flags, CUdevice device) {
  return cuCtxCreate_v3(context, nullptr, parameters != nullptr ? parameters->numExecAffinityParams : 0,
                        flags, device);
}
#endif

CUresult cuCtxDestroy_v2(CUcontext context) {
  const CUresult status = send(cuda::DestroyContext{word(context)});
  if (status == CUDA_SUCCESS) forget_context(word(context));
  return status;
}
VERBATIM_SAME_AS(cuCtxDestroy, cuCtxDestroy_v2);

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  if (const CUresult status = check_context(word(context))) return status;
  if (context_depth == context_stack.size()) return CUDA_ERROR_OUT_OF_MEMORY;
  context_stack.at(context_depth++) = word(context);
  return CUDA_SUCCESS;
}
VERBATIM_SAME_AS(cuCtxPushCurrent, cuCtxPushCurrent_v2);

CUresult cuCtxPopCurrent_v2(CUcontext* context) {
  if (const CUresult status = check_device(0)) return status;
  if (context_depth == 0) return CUDA_ERROR_INVALID_CONTEXT;
  offer(context, context_stack.at(--context_depth));
  return CUDA_SUCCESS;
}
VERBATIM_SAME_AS(cuCtxPopCurrent, cuCtxPopCurrent_v2);

// It replaces the top of the stack, or with null removes it.
CUresult cuCtxSetCurrent(CUcontext context) {
  if (const CUresult status = context != nullptr ? check_context(word(context)) : check_device(0))
    return status;
  if (context_depth > 0) --context_depth;
  if (context != nullptr) context_stack.at(context_depth++) = word(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) { return give(context, current_context(), check_device(0)); }

CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext context) {
  if (const CUresult status = check_device(0)) return status;
  const Handle handle = context != nullptr ? word(context) : current_context();
  return give(device, cuda::device_of(handle), check_context(handle));
}
CUresult cuCtxGetDevice(CUdevice* device) { return cuCtxGetDevice_v2(device, nullptr); }

CUresult cuCtxGetFlags(unsigned* flags) {
  return fetch(flags, cuda::DescribeContext{}, &cuda::DescribeContext::flags);
}
CUresult cuCtxSetFlags(unsigned flags) { return send(cuda::SetContextFlags{0, flags}); }
CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  return fetch(id, cuda::DescribeContext{word(context)}, &cuda::DescribeContext::id);
}
CUresult cuCtxGetApiVersion(CUcontext context, unsigned* version) {
  return give(version, 3020, send(cuda::DescribeContext{word(context)}));
}

CUresult cuCtxGetLimit(std::size_t* value, CUlimit limit) { return access_limit(limit, value, false); }
CUresult cuCtxSetLimit(CUlimit limit, std::size_t value) { return access_limit(limit, &value, true); }

// It is a wish, and there is no cache to grant it.
CUresult cuCtxSetCacheConfig(CUfunc_cache /*preference*/) { return send(cuda::DescribeContext{}); }

CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  offer(least, 0);
  offer(greatest, cuda::kGreatestPriority);
  return check_context(current_context());
}

CUresult cuCtxSynchronize_v2(CUcontext context) { return send(cuda::AwaitContext{word(context)}); }
CUresult cuCtxSynchronize() { return cuCtxSynchronize_v2(nullptr); }
CUresult cuCtxRecordEvent(CUcontext context, CUevent event) {
  return send(cuda::RecordContextEvent{word(context), word(event)});
}
CUresult cuCtxWaitEvent(CUcontext context, CUevent event) {
  return send(cuda::MakeContextWait{word(context), word(event)});
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  return flags != 0 ? CUDA_ERROR_INVALID_VALUE : send(cuda::SetPeerAccess{word(peer), 1});
}
CUresult cuCtxDisablePeerAccess(CUcontext peer) { return send(cuda::SetPeerAccess{word(peer), 0}); }
}
