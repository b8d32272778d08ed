// Errors, devices and their contexts.
#include <algorithm>
#include <mutex>
#include <utility>

#include "emu/preload/cuda/errors.hpp"
#include "emu/preload/cuda/runtime/runtime.hpp"

namespace verbatim::preload::runtime {
namespace {

thread_local cudaError_t last_error = cudaSuccess;
thread_local int chosen_device = 0;
std::mutex primaries_mutex;
std::array<CUcontext, cuda::Initialize{}.indexes.size()> primaries{};

CUresult current_device(int* device) {
  const CUresult status = cuCtxGetDevice(device);
  return status == CUDA_ERROR_INVALID_CONTEXT ? driver::give(device, chosen_device) : status;
}

CUresult choose(int device) {
  CUcontext context = nullptr;
  if (const CUresult status = primary_context_of(device, &context)) return status;
  chosen_device = device;
  return cuCtxSetCurrent(context);
}

template <class Use>
CUresult with_peer(int peer, Use use) {
  CUcontext context = nullptr;
  if (const CUresult status = enter()) return status;
  const CUresult status = primary_context_of(peer, &context);
  return status != CUDA_SUCCESS ? status : use(context);
}

CUresult find_entry_point(const char* name, void** function, unsigned version, unsigned long long flags,
                          CUdriverProcAddressQueryResult* result) {
  if (flags == cudaEnableDefault && *verbatim_per_thread_default()) flags = cudaEnablePerThreadDefaultStream;
  return cuGetProcAddress_v2(name, function, static_cast<int>(version), flags, result);
}

}  // namespace

cudaError_t finish(int status) {
  const auto error = static_cast<cudaError_t>(status);
  if (error != cudaSuccess && error != cudaErrorNotReady) last_error = error;
  return error;
}

CUresult primary_context_of(int device, CUcontext* context) {
  CUdevice checked = 0;
  if (const CUresult status = cuInit(0)) return status;
  if (const CUresult status = cuDeviceGet(&checked, device)) return status;
  const std::scoped_lock lock(primaries_mutex);
  CUcontext& primary = primaries.at(static_cast<std::size_t>(device));
  const CUresult status = primary != nullptr ? CUDA_SUCCESS : cuDevicePrimaryCtxRetain(&primary, device);
  return driver::give(context, primary, status);
}

CUresult enter() {
  CUcontext current = nullptr;
  if (const CUresult status = cuInit(0)) return status;
  cuCtxGetCurrent(&current);
  return current != nullptr ? CUDA_SUCCESS : choose(chosen_device);
}

}  // namespace verbatim::preload::runtime

using namespace verbatim::preload;
using namespace verbatim::preload::runtime;

extern "C" {

int verbatim_refuse(const char* name) { return finish(driver::refuse(name)); }

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return last_error; }
const char* cudaGetErrorName(cudaError_t error) { return text_of(error).runtime_name; }
const char* cudaGetErrorString(cudaError_t error) { return text_of(error).description; }

cudaError_t cudaRuntimeGetVersion(int* version) { return finish(driver::give(version, CUDART_VERSION)); }
cudaError_t cudaDriverGetVersion(int* version) { return finish(cuDriverGetVersion(version)); }

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                             unsigned long long flags,
                                             cudaDriverEntryPointQueryResult* result) {
  return forward_alone(find_entry_point, name, function, version, flags, result);
}
cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long flags,
                                    cudaDriverEntryPointQueryResult* result) {
  return cudaGetDriverEntryPointByVersion(name, function, CUDART_VERSION, flags, result);
}

cudaError_t cudaGetDeviceCount(int* count) {
  driver::offer(count, 0);
  return forward_alone(cuDeviceGetCount, count);
}
cudaError_t cudaGetDevice(int* device) { return forward_alone(current_device, device); }
cudaError_t cudaSetDevice(int device) { return finish(choose(device)); }

cudaError_t cudaInitDevice(int device, unsigned device_flags, unsigned flags) {
  CUcontext context = nullptr;
  const CUresult status = primary_context_of(device, &context);
  if (flags != cudaInitDeviceFlagsAreValid) return finish(status);
  return forward_after(status, cuDevicePrimaryCtxSetFlags_v2, device,
                       device_flags & ~unsigned{cudaDeviceMapHost});
}
cudaError_t cudaSetDeviceFlags(unsigned flags) {
  int device = 0;
  const cudaError_t error = cudaGetDevice(&device);
  return error != cudaSuccess ? error : cudaInitDevice(device, flags, cudaInitDeviceFlagsAreValid);
}
cudaError_t cudaGetDeviceFlags(unsigned* flags) {
  const cudaError_t error = forward(cuCtxGetFlags, flags);
  if (error == cudaSuccess) *flags |= cudaDeviceMapHost;
  return error;
}

cudaError_t cudaDeviceSynchronize() { return forward(cuCtxSynchronize); }
cudaError_t cudaDeviceReset() {
  int device = 0;
  const cudaError_t error = cudaGetDevice(&device);
  return error != cudaSuccess ? error : finish(cuDevicePrimaryCtxReset_v2(device));
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return forward_alone(cuDeviceGetAttribute, value, attribute, device);
}
cudaError_t cudaDeviceGetP2PAttribute(int* value, cudaDeviceP2PAttr attribute, int device, int peer) {
  return forward_alone(cuDeviceGetP2PAttribute, value, attribute, device, peer);
}
cudaError_t cudaDeviceGetByPCIBusId(int* device, const char* id) {
  return forward_alone(cuDeviceGetByPCIBusId, device, id);
}
cudaError_t cudaDeviceGetPCIBusId(char* text, int size, int device) {
  return forward_alone(cuDeviceGetPCIBusId, text, size, device);
}
cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  return forward_alone(cuDeviceCanAccessPeer, can, device, peer);
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  return finish(with_peer(peer, [&](CUcontext context) { return cuCtxEnablePeerAccess(context, flags); }));
}
cudaError_t cudaDeviceDisablePeerAccess(int peer) { return finish(with_peer(peer, cuCtxDisablePeerAccess)); }

cudaError_t cudaDeviceGetLimit(std::size_t* value, cudaLimit limit) {
  return forward(cuCtxGetLimit, value, limit);
}
cudaError_t cudaDeviceSetLimit(cudaLimit limit, std::size_t value) {
  return forward(cuCtxSetLimit, limit, value);
}
cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache preference) {
  return forward(cuCtxSetCacheConfig, preference);
}
cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return forward(cuCtxGetStreamPriorityRange, least, greatest);
}
cudaError_t cudaDeviceFlushGPUDirectRDMAWrites(cudaFlushGPUDirectRDMAWritesTarget target,
                                               cudaFlushGPUDirectRDMAWritesScope scope) {
  return forward(cuFlushGPUDirectRDMAWrites, target, scope);
}

// With no profiler attached they do nothing.
cudaError_t cudaProfilerStart() { return finish(enter()); }
cudaError_t cudaProfilerStop() { return finish(enter()); }
}
