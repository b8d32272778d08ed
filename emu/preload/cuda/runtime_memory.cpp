// The CUDA runtime: memory. Addresses are unified, so the direction of a copy follows from its pointers.
#include <cstdlib>
#include <cstring>

#include "emu/preload/cuda/runtime.hpp"

using namespace verbatim::preload;
using verbatim::protocol::MemoryType;

cudaError_t cudaMalloc(void** pointer, std::size_t size) {
  return finish(create(pointer, Call::kAllocate, size));
}
cudaError_t cudaFree(void* pointer) { return forward(Call::kFree, pointer); }

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  const Properties gpu = properties();
  if (free != nullptr) *free = gpu.free_memory;
  if (total != nullptr) *total = gpu.memory;
  return finish(gpu.status);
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
  const Reply reply = cuda_call(Call::kClassify, pointer);
  if (attributes == nullptr || reply.status != cudaSuccess)
    return finish(attributes == nullptr ? cudaErrorInvalidValue : reply.status);
  const auto kind = static_cast<MemoryType>(reply.values[0]);
  *attributes = {};
  attributes->type = static_cast<cudaMemoryType>(kind);
  attributes->device =
      kind == MemoryType::kUnregistered ? cudaInvalidDeviceId : static_cast<int>(reply.values[1]);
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

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* pointer) {
  std::array<std::uint64_t, sizeof *handle / 8> words{};
  const int status = create(words.data(), Call::kShare, pointer);
  return status != cudaSuccess ? finish(status) : give(handle, std::bit_cast<cudaIpcMemHandle_t>(words));
}
cudaError_t cudaIpcOpenMemHandle(void** pointer, cudaIpcMemHandle_t handle, unsigned /*flags*/) {
  std::uint64_t number = 0;
  std::memcpy(&number, &handle, sizeof number);
  return finish(create(pointer, Call::kOpenShared, number));
}
cudaError_t cudaIpcCloseMemHandle(void* pointer) { return forward(Call::kCloseShared, pointer); }

cudaError_t cudaMemcpyPeerAsync(void* to, int /*to_device*/, const void* from, int /*from_device*/,
                                std::size_t size, cudaStream_t stream) {
  return cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, stream);
}
cudaError_t cudaMemcpyPeer(void* to, int /*to_device*/, const void* from, int /*from_device*/,
                           std::size_t size) {
  return cudaMemcpy(to, from, size, cudaMemcpyDefault);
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
