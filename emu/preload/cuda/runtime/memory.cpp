// The runtime API's allocation, registration and description of memory, its IPC handles, and its memory
// pools.
#include "emu/preload/cuda/runtime/runtime.hpp"

using namespace verbatim::preload;
using namespace verbatim::preload::runtime;

namespace {

// In the runtime API, unlike the driver API, an allocation of zero bytes succeeds and gives a null pointer.
template <class Function, class... Arguments>
cudaError_t allocate(Function function, void** pointer, std::size_t size, Arguments... arguments) {
  if (size > 0) return call_driver(function, pointer, size, arguments...);
  return record_error(driver::set_result(pointer, nullptr, ensure_context()));
}

}  // namespace

extern "C" {

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  return call_driver(cuMemGetInfo_v2, free, total);
}
cudaError_t cudaMalloc(void** pointer, std::size_t size) { return allocate(cuMemAlloc_v2, pointer, size); }
cudaError_t cudaMallocPitch(void** pointer, std::size_t* pitch, std::size_t width, std::size_t height) {
  if (width > 0 && height > 0)
    return call_driver(cuMemAllocPitch_v2, pointer, pitch, width, height, /*element_bytes=*/4);
  driver::set_optional_result(pitch, 0);
  return cudaMalloc(pointer, 0);
}
cudaError_t cudaFree(void* pointer) { return call_driver(cuMemFree_v2, pointer); }

cudaError_t cudaHostAlloc(void** pointer, std::size_t size, unsigned flags) {
  return allocate(cuMemHostAlloc, pointer, size, flags);
}
cudaError_t cudaMallocHost(void** pointer, std::size_t size) {
  return cudaHostAlloc(pointer, size, cudaHostAllocDefault);
}
cudaError_t cudaFreeHost(void* pointer) { return call_driver(cuMemFreeHost, pointer); }
cudaError_t cudaHostRegister(void* pointer, std::size_t size, unsigned flags) {
  return call_driver(cuMemHostRegister_v2, pointer, size, flags);
}
cudaError_t cudaHostUnregister(void* pointer) { return call_driver(cuMemHostUnregister, pointer); }
cudaError_t cudaHostGetDevicePointer(void** mapped, void* pointer, unsigned flags) {
  return call_driver(cuMemHostGetDevicePointer_v2, mapped, pointer, flags);
}
cudaError_t cudaHostGetFlags(unsigned* flags, void* pointer) {
  return call_driver(cuMemHostGetFlags, flags, pointer);
}

cudaError_t cudaMallocManaged(void** pointer, std::size_t size, unsigned flags) {
  return allocate(cuMemAllocManaged, pointer, size, flags);
}
#if CUDART_VERSION >= 13000
cudaError_t cudaMemAdvise(const void* pointer, std::size_t size, cudaMemoryAdvise advice,
                          cudaMemLocation location) {
  return call_driver(cuMemAdvise_v2, pointer, size, advice, location);
}
cudaError_t cudaMemPrefetchAsync(const void* pointer, std::size_t size, cudaMemLocation location,
                                 unsigned flags, cudaStream_t stream) {
  return call_driver(cuMemPrefetchAsync_v2, pointer, size, location, flags, stream);
}
#else
cudaError_t cudaMemAdvise(const void* pointer, std::size_t size, cudaMemoryAdvise advice, int device) {
  return call_driver(cuMemAdvise, pointer, size, advice, device);
}
cudaError_t cudaMemPrefetchAsync(const void* pointer, std::size_t size, int device, cudaStream_t stream) {
  return call_driver(cuMemPrefetchAsync, pointer, size, device, stream);
}
#endif

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* result, const void* pointer) {
  cudaPointerAttributes found{};
  unsigned type = 0;
  unsigned is_managed = 0;
  std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                        CU_POINTER_ATTRIBUTE_HOST_POINTER};
  std::array<void*, attributes.size()> destinations{&type, &is_managed, &found.device,
                                                    static_cast<void*>(&found.devicePointer),
                                                    static_cast<void*>(&found.hostPointer)};
  if (const cudaError_t error = call_driver_without_context(cuPointerGetAttributes, attributes.size(),
                                                            attributes.data(), destinations.data(), pointer))
    return error;
  found.type = is_managed != 0 ? cudaMemoryTypeManaged : static_cast<cudaMemoryType>(type);
  return record_error(driver::set_result(result, found));
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* pointer) {
  return call_driver(cuIpcGetMemHandle, handle, pointer);
}
cudaError_t cudaIpcOpenMemHandle(void** pointer, cudaIpcMemHandle_t handle, unsigned flags) {
  return call_driver(cuIpcOpenMemHandle_v2, pointer, handle, flags);
}
cudaError_t cudaIpcCloseMemHandle(void* pointer) { return call_driver(cuIpcCloseMemHandle, pointer); }
cudaError_t cudaIpcGetEventHandle(cudaIpcEventHandle_t* handle, cudaEvent_t event) {
  return call_driver(cuIpcGetEventHandle, handle, event);
}
cudaError_t cudaIpcOpenEventHandle(cudaEvent_t* event, cudaIpcEventHandle_t handle) {
  return call_driver(cuIpcOpenEventHandle, event, handle);
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  return call_driver_without_context(cuMemPoolCreate, pool, properties);
}
cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
  return call_driver_without_context(cuMemPoolDestroy, pool);
}
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, std::size_t bytes_to_keep) {
  return call_driver_without_context(cuMemPoolTrimTo, pool, bytes_to_keep);
}
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
  return call_driver_without_context(cuMemPoolSetAttribute, pool, attribute, value);
}
cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
  return call_driver_without_context(cuMemPoolGetAttribute, pool, attribute, value);
}
cudaError_t cudaMemPoolSetAccess(cudaMemPool_t pool, const cudaMemAccessDesc* descriptions,
                                 std::size_t count) {
  return call_driver_without_context(cuMemPoolSetAccess, pool, descriptions, count);
}
cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int device) {
  return call_driver_without_context(cuDeviceGetDefaultMemPool, pool, device);
}
cudaError_t cudaDeviceGetMemPool(cudaMemPool_t* pool, int device) {
  return call_driver_without_context(cuDeviceGetMemPool, pool, device);
}
cudaError_t cudaDeviceSetMemPool(int device, cudaMemPool_t pool) {
  return call_driver_without_context(cuDeviceSetMemPool, device, pool);
}
cudaError_t cudaMallocAsync(void** pointer, std::size_t size, cudaStream_t stream) {
  return call_driver(cuMemAllocAsync, pointer, size, stream);
}
cudaError_t cudaMallocFromPoolAsync(void** pointer, std::size_t size, cudaMemPool_t pool,
                                    cudaStream_t stream) {
  return call_driver(cuMemAllocFromPoolAsync, pointer, size, pool, stream);
}
cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  return call_driver(cuMemFreeAsync, pointer, stream);
}
}
