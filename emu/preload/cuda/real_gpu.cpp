// libverbatim-real-gpu.so, which `--gpu real` preloads in front of NVIDIA's own libraries. Kernels then run
// on a physical GPU, whose memory the emulated NIC cannot reach, so a program that asks for GPU memory gets
// pinned host memory instead.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <string>

namespace {

// The runtime is opened by name, because RTLD_NEXT would miss a copy that the program has loaded with
// RTLD_LOCAL.
void* find_runtime_function(const char* name) {
  static void* const runtime =
      dlopen(("libcudart.so." + std::to_string(CUDART_VERSION / 1000)).c_str(), RTLD_LAZY);
  return runtime != nullptr ? dlsym(runtime, name) : nullptr;
}

template <class Function, class... Arguments>
cudaError_t call_runtime(const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<Function*>(find_runtime_function(name));
  return function != nullptr ? function(arguments...) : cudaErrorSharedObjectSymbolNotFound;
}

#define VERBATIM_CALL_RUNTIME(name, ...) call_runtime<decltype(name)>(#name, __VA_ARGS__)

}  // namespace

// With unified addressing, kernels can use the host's pointer as it is.
cudaError_t cudaMalloc(void** pointer, std::size_t size) {
  return VERBATIM_CALL_RUNTIME(cudaHostAlloc, pointer, size,
                               unsigned{cudaHostAllocMapped | cudaHostAllocPortable});
}

cudaError_t cudaFree(void* pointer) {
  cudaPointerAttributes attributes{};
  const bool is_pinned =
      pointer != nullptr &&
      VERBATIM_CALL_RUNTIME(cudaPointerGetAttributes, &attributes, pointer) == cudaSuccess &&
      attributes.type == cudaMemoryTypeHost;
  return is_pinned ? VERBATIM_CALL_RUNTIME(cudaFreeHost, pointer) : VERBATIM_CALL_RUNTIME(cudaFree, pointer);
}

// An emulated doorbell page is plain memory, which NVIDIA's driver refuses as I/O memory.
cudaError_t cudaHostRegister(void* pointer, std::size_t size, unsigned flags) {
  return VERBATIM_CALL_RUNTIME(cudaHostRegister, pointer, size, flags & ~unsigned{cudaHostRegisterIoMemory});
}

// SYNC_MEMOPS, the only attribute that can be set, applies only to GPU memory. So it is accepted and ignored.
CUresult cuPointerSetAttribute(const void* /*value*/, CUpointer_attribute attribute,
                               CUdeviceptr /*pointer*/) {
  return attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// Host memory has no dma-buf, so the program falls back to registering the memory by its address.
CUresult cuMemGetHandleForAddressRange(void* /*handle*/, CUdeviceptr /*pointer*/, std::size_t /*size*/,
                                       CUmemRangeHandleType /*type*/, unsigned long long /*flags*/) {
  return CUDA_ERROR_NOT_SUPPORTED;
}
