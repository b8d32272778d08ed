// The runtime API's error handling and device management, and the primary contexts that it uses implicitly.
#include <algorithm>
#include <mutex>
#include <utility>

#include "emu/preload/cuda/errors.hpp"
#include "emu/preload/cuda/runtime/runtime.hpp"

namespace verbatim::preload::runtime {
namespace {

thread_local cudaError_t last_error = cudaSuccess;
thread_local int selected_device = 0;
std::mutex primary_contexts_mutex;
std::array<CUcontext, cuda::kMaxDevices> primary_contexts{};

// The current device is that of the thread's current context. Without a context, it is the last device that
// the thread has selected.
CUresult current_device(int* device) {
  const CUresult status = cuCtxGetDevice(device);
  return status == CUDA_ERROR_INVALID_CONTEXT ? driver::set_result(device, selected_device) : status;
}

CUresult select_device(int device) {
  CUcontext context = nullptr;
  if (const CUresult status = primary_context_of(device, &context)) return status;
  selected_device = device;
  return cuCtxSetCurrent(context);
}

template <class Function>
CUresult with_peer_context(int peer, Function function) {
  CUcontext context = nullptr;
  if (const CUresult status = ensure_context()) return status;
  const CUresult status = primary_context_of(peer, &context);
  return status != CUDA_SUCCESS ? status : function(context);
}

CUresult find_entry_point(const char* name, void** function, unsigned version, unsigned long long flags,
                          CUdriverProcAddressQueryResult* result) {
  if (flags == cudaEnableDefault && *verbatim_per_thread_default()) flags = cudaEnablePerThreadDefaultStream;
  return cuGetProcAddress_v2(name, function, static_cast<int>(version), flags, result);
}

}  // namespace

cudaError_t record_error(int status) {
  const auto error = static_cast<cudaError_t>(status);
  if (error != cudaSuccess && error != cudaErrorNotReady) last_error = error;
  return error;
}

CUresult primary_context_of(int device, CUcontext* context) {
  CUdevice valid_device = 0;
  if (const CUresult status = cuInit(0)) return status;
  if (const CUresult status = cuDeviceGet(&valid_device, device)) return status;
  const std::scoped_lock lock(primary_contexts_mutex);
  CUcontext& primary = primary_contexts.at(static_cast<std::size_t>(device));
  const CUresult status = primary != nullptr ? CUDA_SUCCESS : cuDevicePrimaryCtxRetain(&primary, device);
  return driver::set_result(context, primary, status);
}

CUresult ensure_context() {
  CUcontext current = nullptr;
  if (const CUresult status = cuInit(0)) return status;
  cuCtxGetCurrent(&current);
  return current != nullptr ? CUDA_SUCCESS : select_device(selected_device);
}

}  // namespace verbatim::preload::runtime

using namespace verbatim::preload;
using namespace verbatim::preload::runtime;

extern "C" {

int verbatim_report_unimplemented(const char* name) {
  return record_error(driver::report_unimplemented(name));
}

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return last_error; }
const char* cudaGetErrorName(cudaError_t error) { return status_text(error).runtime_name; }
const char* cudaGetErrorString(cudaError_t error) { return status_text(error).description; }

cudaError_t cudaRuntimeGetVersion(int* version) {
  return record_error(driver::set_result(version, CUDART_VERSION));
}
cudaError_t cudaDriverGetVersion(int* version) { return record_error(cuDriverGetVersion(version)); }

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                             unsigned long long flags,
                                             cudaDriverEntryPointQueryResult* result) {
  return call_driver_without_context(find_entry_point, name, function, version, flags, result);
}
cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long flags,
                                    cudaDriverEntryPointQueryResult* result) {
  return cudaGetDriverEntryPointByVersion(name, function, CUDART_VERSION, flags, result);
}

cudaError_t cudaGetDeviceCount(int* count) {
  driver::set_optional_result(count, 0);
  return call_driver_without_context(cuDeviceGetCount, count);
}
cudaError_t cudaGetDevice(int* device) { return call_driver_without_context(current_device, device); }
cudaError_t cudaSetDevice(int device) { return record_error(select_device(device)); }

// The runtime always maps host memory, so cudaDeviceMapHost is not passed to the driver, and
// cudaGetDeviceFlags always includes it.
cudaError_t cudaInitDevice(int device, unsigned device_flags, unsigned flags) {
  CUcontext context = nullptr;
  const CUresult status = primary_context_of(device, &context);
  if (flags != cudaInitDeviceFlagsAreValid) return record_error(status);
  return call_driver_after(status, cuDevicePrimaryCtxSetFlags_v2, device,
                           device_flags & ~unsigned{cudaDeviceMapHost});
}
cudaError_t cudaSetDeviceFlags(unsigned flags) {
  int device = 0;
  const cudaError_t error = cudaGetDevice(&device);
  return error != cudaSuccess ? error : cudaInitDevice(device, flags, cudaInitDeviceFlagsAreValid);
}
cudaError_t cudaGetDeviceFlags(unsigned* flags) {
  const cudaError_t error = call_driver(cuCtxGetFlags, flags);
  if (error == cudaSuccess) *flags |= cudaDeviceMapHost;
  return error;
}

cudaError_t cudaDeviceSynchronize() { return call_driver(cuCtxSynchronize); }
cudaError_t cudaDeviceReset() {
  int device = 0;
  const cudaError_t error = cudaGetDevice(&device);
  return error != cudaSuccess ? error : record_error(cuDevicePrimaryCtxReset_v2(device));
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return call_driver_without_context(cuDeviceGetAttribute, value, attribute, device);
}
cudaError_t cudaDeviceGetP2PAttribute(int* value, cudaDeviceP2PAttr attribute, int device, int peer) {
  return call_driver_without_context(cuDeviceGetP2PAttribute, value, attribute, device, peer);
}
cudaError_t cudaDeviceGetByPCIBusId(int* device, const char* id) {
  return call_driver_without_context(cuDeviceGetByPCIBusId, device, id);
}
cudaError_t cudaDeviceGetPCIBusId(char* text, int size, int device) {
  return call_driver_without_context(cuDeviceGetPCIBusId, text, size, device);
}
cudaError_t cudaDeviceCanAccessPeer(int* can_access, int device, int peer) {
  return call_driver_without_context(cuDeviceCanAccessPeer, can_access, device, peer);
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  return record_error(
      with_peer_context(peer, [&](CUcontext context) { return cuCtxEnablePeerAccess(context, flags); }));
}
cudaError_t cudaDeviceDisablePeerAccess(int peer) {
  return record_error(with_peer_context(peer, cuCtxDisablePeerAccess));
}

cudaError_t cudaDeviceGetLimit(std::size_t* value, cudaLimit limit) {
  return call_driver(cuCtxGetLimit, value, limit);
}
cudaError_t cudaDeviceSetLimit(cudaLimit limit, std::size_t value) {
  return call_driver(cuCtxSetLimit, limit, value);
}
cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache preference) {
  return call_driver(cuCtxSetCacheConfig, preference);
}
cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return call_driver(cuCtxGetStreamPriorityRange, least, greatest);
}
cudaError_t cudaDeviceFlushGPUDirectRDMAWrites(cudaFlushGPUDirectRDMAWritesTarget target,
                                               cudaFlushGPUDirectRDMAWritesScope scope) {
  return call_driver(cuFlushGPUDirectRDMAWrites, target, scope);
}

// These only create a context, as in CUDA when no profiler is attached.
cudaError_t cudaProfilerStart() { return record_error(ensure_context()); }
cudaError_t cudaProfilerStop() { return record_error(ensure_context()); }
}
