#include "core/error.hpp"
#include "core/memory.hpp"

#ifdef GDAKI_WITH_CUDA

#include <cuda_runtime_api.h>

#include <string>

namespace gdaki::detail {
namespace {

void check(cudaError_t error, const std::string& action) {
  if (error != cudaSuccess) throw Error("cannot " + action + ": " + cudaGetErrorString(error));
}

class GpuMemory final : public Memory {
 public:
  std::shared_ptr<std::byte> allocate(std::size_t bytes) override {
    // cudaMalloc promises only 256 bytes of alignment.
    std::size_t room = bytes + kPageSize;
    void* start = nullptr;
    check(cudaMalloc(&start, room), "allocate " + std::to_string(bytes) + " bytes of GPU memory");
    const std::shared_ptr<void> owner(start, cudaFree);
    std::align(kPageSize, bytes, start, room);
    check(cudaMemset(start, 0, bytes), "clear GPU memory");
    check(cudaStreamSynchronize(nullptr), "clear GPU memory");
    return {owner, static_cast<std::byte*>(start)};
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault), "copy to or from GPU memory");
    // A copy from pageable memory may return once it has been staged.
    check(cudaStreamSynchronize(nullptr), "copy to or from GPU memory");
  }

  std::shared_ptr<std::uint64_t> map_doorbell(void* host_address) override {
    const std::string action =
        "map the NIC's doorbell into the GPU (the NVIDIA driver needs PeerMappingOverride=1)";
    check(cudaHostRegister(host_address, sizeof(std::uint64_t),
                           cudaHostRegisterPortable | cudaHostRegisterMapped | cudaHostRegisterIoMemory),
          action);
    const std::shared_ptr<void> owner(host_address, cudaHostUnregister);
    void* mapped = nullptr;
    check(cudaHostGetDevicePointer(&mapped, host_address, 0), action);
    return {owner, static_cast<std::uint64_t*>(mapped)};
  }
};

}  // namespace

std::unique_ptr<Memory> gpu_memory() { return std::make_unique<GpuMemory>(); }

}  // namespace gdaki::detail

#else

std::unique_ptr<gdaki::detail::Memory> gdaki::detail::gpu_memory() {
  throw Error("cannot use GPU memory: gdaki was built without CUDA. Put nvcc on PATH and build it again");
}

#endif
