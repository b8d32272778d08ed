// A mock of NVIDIA's CUDA runtime and driver, for testing `--gpu real` on a machine without a GPU. With that
// flag, a program uses the machine's own CUDA libraries, and only the NICs and the fabric are emulated. The
// mock runs no kernels. It reproduces the two properties that matter to an emulated NIC: the CPU cannot read
// GPU memory, and ordinary memory cannot be registered as I/O memory.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <sys/mman.h>

#include <cstdio>
#include <map>

namespace {

struct Allocation {
  std::size_t size;
  cudaMemoryType type;
};
std::map<const void*, Allocation> allocations;

cudaError_t allocate(void** pointer, std::size_t size, cudaMemoryType type) {
  *pointer = mmap(nullptr, size, type == cudaMemoryTypeHost ? PROT_READ | PROT_WRITE : PROT_NONE,
                  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  allocations[*pointer] = {size, type};
  return cudaSuccess;
}

cudaMemoryType type_of(const void* pointer) {
  for (const auto& [start, allocation] : allocations) {
    if (pointer >= start && pointer < static_cast<const char*>(start) + allocation.size)
      return allocation.type;
  }
  return cudaMemoryTypeUnregistered;
}

cudaError_t release(void* pointer, cudaMemoryType type) {
  if (type_of(pointer) != type) return cudaErrorInvalidValue;
  munmap(pointer, allocations.extract(pointer).mapped().size);
  return cudaSuccess;
}

// Stores a result, and returns the success value of `Status`.
template <class Status, class T>
Status succeed_with(T* result, T value) {
  *result = value;
  return {};
}

}  // namespace

CUresult cuInit(unsigned /*flags*/) { return CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int* count) { return succeed_with<CUresult>(count, 1); }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute /*which*/, CUdevice /*device*/) {
  return succeed_with<CUresult>(value, 0);
}

cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t /*error*/) { return "invalid argument"; }
cudaError_t cudaGetDevice(int* device) { return succeed_with<cudaError_t>(device, 0); }
cudaError_t cudaGetDeviceCount(int* count) { return succeed_with<cudaError_t>(count, 1); }
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  std::snprintf(properties->name, sizeof properties->name, "Mock");
  return cudaSuccess;
}
cudaError_t cudaDeviceGetPCIBusId(char* text, int size, int /*device*/) {
  std::snprintf(text, static_cast<std::size_t>(size), "0000:01:00.0");
  return cudaSuccess;
}
cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) { return cudaSuccess; }

cudaError_t cudaMalloc(void** pointer, std::size_t size) {
  return allocate(pointer, size, cudaMemoryTypeDevice);
}
cudaError_t cudaHostAlloc(void** pointer, std::size_t size, unsigned /*flags*/) {
  return allocate(pointer, size, cudaMemoryTypeHost);
}
cudaError_t cudaFree(void* pointer) { return release(pointer, cudaMemoryTypeDevice); }
cudaError_t cudaFreeHost(void* pointer) { return release(pointer, cudaMemoryTypeHost); }
cudaError_t cudaMemset(void* /*to*/, int /*value*/, std::size_t /*size*/) { return cudaSuccess; }
cudaError_t cudaMemcpy(void* /*to*/, const void* /*from*/, std::size_t /*size*/, cudaMemcpyKind /*kind*/) {
  return cudaSuccess;
}
cudaError_t cudaHostRegister(void* /*pointer*/, std::size_t /*size*/, unsigned flags) {
  return (flags & cudaHostRegisterIoMemory) != 0 ? cudaErrorInvalidValue : cudaSuccess;
}
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return succeed_with<cudaError_t>(&attributes->type, type_of(pointer));
}
