#include "core/gpu.hpp"

#include "core/error.hpp"

#ifdef GDAKI_WITH_CUDA

#include <cuda_runtime_api.h>

#include <algorithm>
#include <bit>
#include <cctype>
#include <cstring>

namespace gdaki::detail::gpu {
namespace {

// A failure that gdaki handles must not turn up at the program's next cudaGetLastError.
void check(cudaError_t error, const std::string& action) {
  if (error == cudaSuccess) return;
  cudaGetLastError();
  throw Error("cannot " + action + ": " + cudaGetErrorString(error));
}

Identity identify(int ordinal) {
  cudaDeviceProp properties{};
  std::array<char, 32> address{};
  check(cudaGetDeviceProperties(&properties, ordinal), "query a GPU");
  check(cudaDeviceGetPCIBusId(address.data(), address.size(), ordinal), "query a GPU");
  for (char& digit : address) digit = static_cast<char>(std::tolower(digit));
  return {ordinal, properties.name, address.data(), std::bit_cast<Uuid>(properties.uuid),
          properties.gpuDirectRDMAWritesOrdering >= cudaGPUDirectRDMAWritesOrderingOwner};
}

}  // namespace

Identity current() {
  int ordinal = 0;
  check(cudaGetDevice(&ordinal), "find a GPU");
  return identify(ordinal);
}

std::vector<Identity> all() {
  int count = 0;
  check(cudaGetDeviceCount(&count), "find a GPU");
  std::vector<Identity> gpus(static_cast<std::size_t>(count));
  for (int ordinal = 0; Identity & gpu : gpus) gpu = identify(ordinal++);
  return gpus;
}

bool can_access(int ordinal, int other) {
  int reachable = 1;
  if (other != ordinal) check(cudaDeviceCanAccessPeer(&reachable, ordinal, other), "query peer access");
  return reachable != 0;
}

std::shared_ptr<void> allocate(std::size_t bytes) {
  void* start = nullptr;
  check(cudaMalloc(&start, bytes), "allocate " + std::to_string(bytes) + " bytes of GPU memory");
  std::shared_ptr<void> owner(start, cudaFree);
  check(cudaMemset(start, 0, bytes), "clear GPU memory");
  check(cudaStreamSynchronize(nullptr), "clear GPU memory");
  return owner;
}

// Addresses are unified, so kernels use the same pointer.
std::shared_ptr<void> allocate_pinned(std::size_t bytes) {
  void* start = nullptr;
  check(cudaHostAlloc(&start, bytes, cudaHostAllocMapped | cudaHostAllocPortable),
        "allocate " + std::to_string(bytes) + " bytes of pinned memory");
  return {std::memset(start, 0, bytes), cudaFreeHost};
}

void copy(void* to, const void* from, std::size_t bytes) {
  check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault), "copy to or from GPU memory");
  // A copy from pageable memory may return once it has been staged.
  check(cudaStreamSynchronize(nullptr), "copy to or from GPU memory");
}

std::shared_ptr<void> map_io(void* host_address, std::size_t bytes) {
  const std::string action =
      "map the NIC's doorbell into the GPU (the NVIDIA driver needs PeerMappingOverride=1)";
  check(cudaHostRegister(host_address, bytes,
                         cudaHostRegisterPortable | cudaHostRegisterMapped | cudaHostRegisterIoMemory),
        action);
  std::shared_ptr<void> owner(host_address, cudaHostUnregister);
  void* mapped = nullptr;
  check(cudaHostGetDevicePointer(&mapped, host_address, 0), action);
  return {std::move(owner), mapped};
}

IpcHandle share(void* allocation) {
  cudaIpcMemHandle_t handle{};
  check(cudaIpcGetMemHandle(&handle, allocation), "share GPU memory (GDAKI_TLS=^peer does without)");
  return std::bit_cast<IpcHandle>(handle);
}

std::shared_ptr<void> open(const IpcHandle& handle) {
  void* start = nullptr;
  check(
      cudaIpcOpenMemHandle(&start, std::bit_cast<cudaIpcMemHandle_t>(handle), cudaIpcMemLazyEnablePeerAccess),
      "map a peer's GPU memory (GDAKI_TLS=^peer does without)");
  return {start, cudaIpcCloseMemHandle};
}

}  // namespace gdaki::detail::gpu

#else

namespace gdaki::detail::gpu {
namespace {

[[noreturn]] void refuse() {
  throw Error("cannot use a GPU: gdaki was built without CUDA. Put nvcc on PATH and build it again");
}

}  // namespace

Identity current() { refuse(); }
std::vector<Identity> all() { refuse(); }
bool can_access(int /*ordinal*/, int /*other*/) { refuse(); }
std::shared_ptr<void> allocate(std::size_t /*bytes*/) { refuse(); }
std::shared_ptr<void> allocate_pinned(std::size_t /*bytes*/) { refuse(); }
void copy(void* /*to*/, const void* /*from*/, std::size_t /*bytes*/) { refuse(); }
std::shared_ptr<void> map_io(void* /*host_address*/, std::size_t /*bytes*/) { refuse(); }
IpcHandle share(void* /*allocation*/) { refuse(); }
std::shared_ptr<void> open(const IpcHandle& /*handle*/) { refuse(); }

}  // namespace gdaki::detail::gpu

#endif
