#include "core/detail/cuda/gpu.hpp"

#include "core/error.hpp"

#ifdef GDAKI_WITH_CUDA

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cctype>
#include <cstring>

#include "core/detail/cuda/cuda_libraries.hpp"

namespace gdaki::detail::gpu {
namespace {

// A failure that gdaki handles must not turn up at the program's next cudaGetLastError.
void check(cudaError_t error, const std::string& action) {
  if (error == cudaSuccess) return;
  GDAKI_RUNTIME(cudaGetLastError)();
  // The runtime says the same of a missing driver as of an old one.
  if (error == cudaErrorInsufficientDriver) driver_function("cuInit");
  throw Error("cannot " + action + ": " + GDAKI_RUNTIME(cudaGetErrorString)(error));
}

Identity identify(int ordinal) {
  cudaDeviceProp properties{};
  std::array<char, 32> address{};
  check(GDAKI_RUNTIME(cudaGetDeviceProperties)(&properties, ordinal), "query a GPU");
  check(GDAKI_RUNTIME(cudaDeviceGetPCIBusId)(address.data(), address.size(), ordinal), "query a GPU");
  for (char& digit : address) digit = static_cast<char>(std::tolower(digit));
  return {ordinal, properties.name, address.data(), std::bit_cast<Uuid>(properties.uuid),
          properties.gpuDirectRDMAWritesOrdering >= cudaGPUDirectRDMAWritesOrderingOwner};
}

}  // namespace

Identity current() {
  int ordinal = 0;
  check(GDAKI_RUNTIME(cudaGetDevice)(&ordinal), "find a GPU");
  return identify(ordinal);
}

void select(int ordinal) {
  check(GDAKI_RUNTIME(cudaSetDevice)(ordinal), "use GPU " + std::to_string(ordinal));
}

std::vector<Identity> all() {
  int count = 0;
  check(GDAKI_RUNTIME(cudaGetDeviceCount)(&count), "find a GPU");
  std::vector<Identity> gpus(static_cast<std::size_t>(count));
  for (int ordinal = 0; Identity & gpu : gpus) gpu = identify(ordinal++);
  return gpus;
}

bool can_access(int ordinal, int other) {
  int reachable = 1;
  if (other != ordinal)
    check(GDAKI_RUNTIME(cudaDeviceCanAccessPeer)(&reachable, ordinal, other), "query peer access");
  return reachable != 0;
}

std::shared_ptr<void> allocate(std::size_t bytes) {
  void* start = nullptr;
  check(GDAKI_RUNTIME(cudaMalloc)(&start, bytes),
        "allocate " + std::to_string(bytes) + " bytes of GPU memory");
  std::shared_ptr<void> owner(start, GDAKI_RUNTIME(cudaFree));
  check(GDAKI_RUNTIME(cudaMemset)(start, 0, bytes), "clear GPU memory");
  check(GDAKI_RUNTIME(cudaStreamSynchronize)(nullptr), "clear GPU memory");
  return owner;
}

// Addresses are unified, so kernels use the same pointer.
std::shared_ptr<void> allocate_pinned(std::size_t bytes) {
  void* start = nullptr;
  check(GDAKI_RUNTIME(cudaHostAlloc)(&start, bytes, cudaHostAllocMapped | cudaHostAllocPortable),
        "allocate " + std::to_string(bytes) + " bytes of pinned memory");
  return {std::memset(start, 0, bytes), GDAKI_RUNTIME(cudaFreeHost)};
}

void copy(void* to, const void* from, std::size_t bytes) {
  check(GDAKI_RUNTIME(cudaMemcpy)(to, from, bytes, cudaMemcpyDefault), "copy to or from GPU memory");
  // A copy from pageable memory may return once it has been staged.
  check(GDAKI_RUNTIME(cudaStreamSynchronize)(nullptr), "copy to or from GPU memory");
}

std::shared_ptr<void> map_io(void* host_address, std::size_t bytes) {
  const std::string action =
      "map the NIC's doorbell into the GPU (the NVIDIA driver needs PeerMappingOverride=1)";
  check(
      GDAKI_RUNTIME(cudaHostRegister)(
          host_address, bytes, cudaHostRegisterPortable | cudaHostRegisterMapped | cudaHostRegisterIoMemory),
      action);
  std::shared_ptr<void> owner(host_address, GDAKI_RUNTIME(cudaHostUnregister));
  void* mapped = nullptr;
  check(GDAKI_RUNTIME(cudaHostGetDevicePointer)(&mapped, host_address, 0), action);
  return {std::move(owner), mapped};
}

bool owns(const void* pointer) try {
  if (!cuda_is_loaded()) return false;
  cudaPointerAttributes attributes{};
  check(GDAKI_RUNTIME(cudaPointerGetAttributes)(&attributes, pointer), "classify memory");
  return attributes.type == cudaMemoryTypeDevice;
} catch (const Error&) {
  return false;
}

DmaBuf export_dma_buf(const void* data, std::size_t bytes) {
  int supported = 0;
  GDAKI_DRIVER(cuDeviceGetAttribute)(&supported, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, current().ordinal);
  if (supported == 0) throw Error("the GPU exports no dma-buf (that takes NVIDIA's open kernel modules)");
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const auto address = reinterpret_cast<std::uintptr_t>(data);
  const std::size_t offset = address % page;
  int file = -1;
  const CUresult result = GDAKI_DRIVER(cuMemGetHandleForAddressRange)(
      &file, address - offset, (offset + bytes + page - 1) / page * page, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD,
      0);
  if (result != CUDA_SUCCESS)
    throw Error("cannot export GPU memory as a dma-buf: CUDA error " + std::to_string(result));
  return {file, offset, {nullptr, [file](void* /*unused*/) { close(file); }}};
}

IpcHandle share(void* allocation) {
  cudaIpcMemHandle_t handle{};
  check(GDAKI_RUNTIME(cudaIpcGetMemHandle)(&handle, allocation),
        "share GPU memory (GDAKI_TLS=^peer does without)");
  return std::bit_cast<IpcHandle>(handle);
}

std::shared_ptr<void> open(const IpcHandle& handle) {
  void* start = nullptr;
  check(GDAKI_RUNTIME(cudaIpcOpenMemHandle)(&start, std::bit_cast<cudaIpcMemHandle_t>(handle),
                                            cudaIpcMemLazyEnablePeerAccess),
        "map a peer's GPU memory (GDAKI_TLS=^peer does without)");
  return {start, GDAKI_RUNTIME(cudaIpcCloseMemHandle)};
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
void select(int /*ordinal*/) { refuse(); }
std::vector<Identity> all() { refuse(); }
bool can_access(int /*ordinal*/, int /*other*/) { refuse(); }
std::shared_ptr<void> allocate(std::size_t /*bytes*/) { refuse(); }
std::shared_ptr<void> allocate_pinned(std::size_t /*bytes*/) { refuse(); }
void copy(void* /*to*/, const void* /*from*/, std::size_t /*bytes*/) { refuse(); }
std::shared_ptr<void> map_io(void* /*host_address*/, std::size_t /*bytes*/) { refuse(); }
bool owns(const void* /*pointer*/) { return false; }
DmaBuf export_dma_buf(const void* /*data*/, std::size_t /*bytes*/) { refuse(); }
IpcHandle share(void* /*allocation*/) { refuse(); }
std::shared_ptr<void> open(const IpcHandle& /*handle*/) { refuse(); }

}  // namespace gdaki::detail::gpu

#endif
