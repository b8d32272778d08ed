// For `--gpu real`: a layer over NVIDIA's own libraries. The emulated NIC reaches only host memory, so that
// is what a program gets when it asks for the GPU's.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <string>

namespace {

// By the library's name, since a program may have loaded it for itself alone.
void* runtime_function(const char* name) {
  static void* const runtime =
      dlopen(("libcudart.so." + std::to_string(CUDART_VERSION / 1000)).c_str(), RTLD_LAZY);
  return runtime != nullptr ? dlsym(runtime, name) : nullptr;
}

template <class Function, class... Arguments>
cudaError_t call(const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<Function*>(runtime_function(name));
  return function != nullptr ? function(arguments...) : cudaErrorSharedObjectSymbolNotFound;
}

#define VERBATIM_CUDA(name, ...) call<decltype(name)>(#name, __VA_ARGS__)

}  // namespace

// Addresses are unified, so kernels use the same pointer.
cudaError_t cudaMalloc(void** pointer, std::size_t size) {
  return VERBATIM_CUDA(cudaHostAlloc, pointer, size, unsigned{cudaHostAllocMapped | cudaHostAllocPortable});
}

cudaError_t cudaFree(void* pointer) {
  cudaPointerAttributes attributes{};
  const bool pinned = pointer != nullptr &&
                      VERBATIM_CUDA(cudaPointerGetAttributes, &attributes, pointer) == cudaSuccess &&
                      attributes.type == cudaMemoryTypeHost;
  return pinned ? VERBATIM_CUDA(cudaFreeHost, pointer) : VERBATIM_CUDA(cudaFree, pointer);
}

// An emulated doorbell page is plain memory, which NVIDIA's driver refuses as I/O memory.
cudaError_t cudaHostRegister(void* pointer, std::size_t size, unsigned flags) {
  return VERBATIM_CUDA(cudaHostRegister, pointer, size, flags & ~unsigned{cudaHostRegisterIoMemory});
}

// The one attribute that can be set is for GPU memory.
CUresult cuPointerSetAttribute(const void* /*value*/, CUpointer_attribute attribute,
                               CUdeviceptr /*pointer*/) {
  return attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemGetHandleForAddressRange(void* /*handle*/, CUdeviceptr /*pointer*/, std::size_t /*size*/,
                                       CUmemRangeHandleType /*type*/, unsigned long long /*flags*/) {
  return CUDA_ERROR_NOT_SUPPORTED;
}
