// Allocating, pinning, describing and sharing memory, and pools.
#include "emu/preload/cuda/runtime/runtime.hpp"

using namespace verbatim::preload;
using namespace verbatim::preload::runtime;

namespace {

// Unlike the driver, the runtime allocates nothing with success.
template <class Function, class... Arguments>
cudaError_t allocate(Function function, void** pointer, std::size_t size, Arguments... arguments) {
  if (size > 0) return forward(function, pointer, size, arguments...);
  return finish(driver::give(pointer, nullptr, enter()));
}

}  // namespace

extern "C" {

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  return forward(cuMemGetInfo_v2, free, total);
}
cudaError_t cudaMalloc(void** pointer, std::size_t size) { return allocate(cuMemAlloc_v2, pointer, size); }
cudaError_t cudaMallocPitch(void** pointer, std::size_t* pitch, std::size_t width, std::size_t height) {
  if (width > 0 && height > 0) return forward(cuMemAllocPitch_v2, pointer, pitch, width, height, 4);
  driver::offer(pitch, 0);
  return cudaMalloc(pointer, 0);
}
cudaError_t cudaFree(void* pointer) { return forward(cuMemFree_v2, pointer); }

cudaError_t cudaHostAlloc(void** pointer, std::size_t size, unsigned flags) {
  return allocate(cuMemHostAlloc, pointer, size, flags);
}
cudaError_t cudaMallocHost(void** pointer, std::size_t size) { return cudaHostAlloc(pointer, size, 0); }
cudaError_t cudaFreeHost(void* pointer) { return forward(cuMemFreeHost, pointer); }
cudaError_t cudaHostRegister(void* pointer, std::size_t size, unsigned flags) {
  return forward(cuMemHostRegister_v2, pointer, size, flags);
}
cudaError_t cudaHostUnregister(void* pointer) { return forward(cuMemHostUnregister, pointer); }
cudaError_t cudaHostGetDevicePointer(void** mapped, void* pointer, unsigned flags) {
  return forward(cuMemHostGetDevicePointer_v2, mapped, pointer, flags);
}
cudaError_t cudaHostGetFlags(unsigned* flags, void* pointer) {
  return forward(cuMemHostGetFlags, flags, pointer);
}

cudaError_t cudaMallocManaged(void** pointer, std::size_t size, unsigned flags) {
  return allocate(cuMemAllocManaged, pointer, size, flags);
}
#if CUDART_VERSION >= 13000
cudaError_t cudaMemAdvise(const void* pointer, std::size_t size, cudaMemoryAdvise advice,
                          cudaMemLocation location) {
  return forward(cuMemAdvise_v2, pointer, size, advice, location);
}
cudaError_t cudaMemPrefetchAsync(const void* pointer, std::size_t size, cudaMemLocation location,
                                 unsigned flags, cudaStream_t stream) {
  return forward(cuMemPrefetchAsync_v2, pointer, size, location, flags, stream);
}
#else
cudaError_t cudaMemAdvise(const void* pointer, std::size_t size, cudaMemoryAdvise advice, int device) {
  return forward(cuMemAdvise, pointer, size, advice, device);
}
cudaError_t cudaMemPrefetchAsync(const void* pointer, std::size_t size, int device, cudaStream_t stream) {
  return forward(cuMemPrefetchAsync, pointer, size, device, stream);
}
#endif

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* result, const void* pointer) {
  cudaPointerAttributes found{};
  unsigned type = 0;
  unsigned managed = 0;
  std::array names{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                   CU_POINTER_ATTRIBUTE_HOST_POINTER};
  std::array<void*, names.size()> places{&type, &managed, &found.device,
                                         static_cast<void*>(&found.devicePointer),
                                         static_cast<void*>(&found.hostPointer)};
  if (const cudaError_t error =
          forward_alone(cuPointerGetAttributes, names.size(), names.data(), places.data(), pointer))
    return error;
  found.type = managed != 0 ? cudaMemoryTypeManaged : static_cast<cudaMemoryType>(type);
  return finish(driver::give(result, found));
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* pointer) {
  return forward(cuIpcGetMemHandle, handle, pointer);
}
cudaError_t cudaIpcOpenMemHandle(void** pointer, cudaIpcMemHandle_t handle, unsigned flags) {
  return forward(cuIpcOpenMemHandle_v2, pointer, handle, flags);
}
cudaError_t cudaIpcCloseMemHandle(void* pointer) { return forward(cuIpcCloseMemHandle, pointer); }
cudaError_t cudaIpcGetEventHandle(cudaIpcEventHandle_t* handle, cudaEvent_t event) {
  return forward(cuIpcGetEventHandle, handle, event);
}
cudaError_t cudaIpcOpenEventHandle(cudaEvent_t* event, cudaIpcEventHandle_t handle) {
  return forward(cuIpcOpenEventHandle, event, handle);
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  return forward_alone(cuMemPoolCreate, pool, properties);
}
cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) { return forward_alone(cuMemPoolDestroy, pool); }
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, std::size_t keep) {
  return forward_alone(cuMemPoolTrimTo, pool, keep);
}
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
  return forward_alone(cuMemPoolSetAttribute, pool, attribute, value);
}
cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
  return forward_alone(cuMemPoolGetAttribute, pool, attribute, value);
}
cudaError_t cudaMemPoolSetAccess(cudaMemPool_t pool, const cudaMemAccessDesc* descriptions,
                                 std::size_t count) {
  return forward_alone(cuMemPoolSetAccess, pool, descriptions, count);
}
cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int device) {
  return forward_alone(cuDeviceGetDefaultMemPool, pool, device);
}
cudaError_t cudaDeviceGetMemPool(cudaMemPool_t* pool, int device) {
  return forward_alone(cuDeviceGetMemPool, pool, device);
}
cudaError_t cudaDeviceSetMemPool(int device, cudaMemPool_t pool) {
  return forward_alone(cuDeviceSetMemPool, device, pool);
}
cudaError_t cudaMallocAsync(void** pointer, std::size_t size, cudaStream_t stream) {
  return forward(cuMemAllocAsync, pointer, size, stream);
}
cudaError_t cudaMallocFromPoolAsync(void** pointer, std::size_t size, cudaMemPool_t pool,
                                    cudaStream_t stream) {
  return forward(cuMemAllocFromPoolAsync, pointer, size, pool, stream);
}
cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  return forward(cuMemFreeAsync, pointer, stream);
}
}
