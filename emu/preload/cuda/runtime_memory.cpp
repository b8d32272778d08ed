// The CUDA runtime: memory. Addresses are unified, so the direction of a copy follows from its pointers.
#include <cstdlib>

#include "emu/preload/cuda/runtime.hpp"

using namespace verbatim::preload;
using verbatim::protocol::MemoryType;

cudaError_t cudaMalloc(void** pointer, std::size_t size) {
  return finish(create(pointer, Call::kAllocate, size));
}
cudaError_t cudaFree(void* pointer) { return forward(Call::kFree, pointer); }

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  const verbatim::protocol::GpuProperties gpu = properties();
  if (free != nullptr) *free = gpu.free_memory;
  if (total != nullptr) *total = gpu.memory;
  return cudaSuccess;
}

cudaError_t cudaHostRegister(void* pointer, std::size_t size, unsigned flags) {
  return forward(Call::kRegisterHost, pointer, size, (flags & cudaHostRegisterIoMemory) != 0);
}
cudaError_t cudaHostUnregister(void* pointer) { return forward(Call::kUnregisterHost, pointer); }

cudaError_t cudaHostAlloc(void** pointer, std::size_t size, unsigned /*flags*/) {
  if (pointer == nullptr) return finish(cudaErrorInvalidValue);
  *pointer = nullptr;
  if (size == 0) return cudaSuccess;
  if (posix_memalign(pointer, 4096, size) != 0) return finish(cudaErrorMemoryAllocation);
  return cudaHostRegister(*pointer, size, 0);
}
cudaError_t cudaMallocHost(void** pointer, std::size_t size) { return cudaHostAlloc(pointer, size, 0); }

cudaError_t cudaFreeHost(void* pointer) {
  if (pointer == nullptr) return cudaSuccess;
  if (const cudaError_t error = cudaDeviceSynchronize(); error != cudaSuccess) return error;
  if (cudaHostUnregister(pointer) != cudaSuccess) return finish(cudaErrorInvalidValue);
  std::free(pointer);
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  std::uint64_t type = 0;
  const int status = attributes == nullptr ? cudaErrorInvalidValue : create(&type, Call::kClassify, pointer);
  if (status != cudaSuccess) return finish(status);
  const auto kind = static_cast<MemoryType>(type);
  *attributes = {};
  attributes->type = static_cast<cudaMemoryType>(kind);
  attributes->device = kind == MemoryType::kUnregistered ? cudaInvalidDeviceId : 0;
  if (kind != MemoryType::kUnregistered) attributes->devicePointer = const_cast<void*>(pointer);
  if (kind != MemoryType::kDevice) attributes->hostPointer = const_cast<void*>(pointer);
  return cudaSuccess;
}

cudaError_t cudaHostGetDevicePointer(void** mapped, void* pointer, unsigned /*flags*/) {
  cudaPointerAttributes attributes{};
  if (const cudaError_t error = cudaPointerGetAttributes(&attributes, pointer); error != cudaSuccess)
    return error;
  if (mapped == nullptr || attributes.type != cudaMemoryTypeHost) return finish(cudaErrorInvalidValue);
  *mapped = pointer;
  return cudaSuccess;
}

cudaError_t cudaMemcpy(void* to, const void* from, std::size_t size, cudaMemcpyKind /*kind*/) {
  return forward(Call::kCopy, 0, to, from, size, true);
}
cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t size, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return forward(Call::kCopy, stream, to, from, size, false);
}
cudaError_t cudaMemsetAsync(void* to, int value, std::size_t size, cudaStream_t stream) {
  return forward(Call::kFill, stream, to, value, size);
}
cudaError_t cudaMemset(void* to, int value, std::size_t size) {
  return cudaMemsetAsync(to, value, size, nullptr);
}
