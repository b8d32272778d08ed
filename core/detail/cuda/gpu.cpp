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

void throw_on_cuda_error(cudaError_t error, const std::string& action) {
  if (error == cudaSuccess) return;
  // Clear the error, so that the program's next cudaGetLastError does not report a failure that gdaki
  // handled.
  GDAKI_RUNTIME(cudaGetLastError)();
  // The runtime reports a missing driver as an old one. Loading the driver throws a clearer error if it is
  // missing.
  if (error == cudaErrorInsufficientDriver) load_driver_function("cuInit");
  throw Error("cannot " + action + ": " + GDAKI_RUNTIME(cudaGetErrorString)(error));
}

DeviceInfo query_device(int ordinal) {
  cudaDeviceProp properties{};
  std::array<char, 32> address{};
  throw_on_cuda_error(GDAKI_RUNTIME(cudaGetDeviceProperties)(&properties, ordinal), "query a GPU");
  throw_on_cuda_error(GDAKI_RUNTIME(cudaDeviceGetPCIBusId)(address.data(), address.size(), ordinal),
                      "query a GPU");
  for (char& character : address) character = static_cast<char>(std::tolower(character));
  return {
      .ordinal = ordinal,
      .name = properties.name,
      .pci_address = address.data(),
      .uuid = std::bit_cast<Uuid>(properties.uuid),
      .orders_rdma_writes = properties.gpuDirectRDMAWritesOrdering >= cudaGPUDirectRDMAWritesOrderingOwner};
}

}  // namespace

DeviceInfo current_device() {
  int ordinal = 0;
  throw_on_cuda_error(GDAKI_RUNTIME(cudaGetDevice)(&ordinal), "find a GPU");
  return query_device(ordinal);
}

void set_device(int ordinal) {
  throw_on_cuda_error(GDAKI_RUNTIME(cudaSetDevice)(ordinal), "use GPU " + std::to_string(ordinal));
}

std::vector<DeviceInfo> list_devices() {
  int count = 0;
  throw_on_cuda_error(GDAKI_RUNTIME(cudaGetDeviceCount)(&count), "find a GPU");
  std::vector<DeviceInfo> devices;
  devices.reserve(static_cast<std::size_t>(count));
  for (int ordinal = 0; ordinal < count; ++ordinal) devices.push_back(query_device(ordinal));
  return devices;
}

bool can_access_peer(int ordinal, int peer_ordinal) {
  if (peer_ordinal == ordinal) return true;
  int reachable = 0;
  throw_on_cuda_error(GDAKI_RUNTIME(cudaDeviceCanAccessPeer)(&reachable, ordinal, peer_ordinal),
                      "query peer access");
  return reachable != 0;
}

std::shared_ptr<void> allocate(std::size_t bytes) {
  void* start = nullptr;
  throw_on_cuda_error(GDAKI_RUNTIME(cudaMalloc)(&start, bytes),
                      "allocate " + std::to_string(bytes) + " bytes of GPU memory");
  std::shared_ptr<void> owner(start, GDAKI_RUNTIME(cudaFree));
  throw_on_cuda_error(GDAKI_RUNTIME(cudaMemset)(start, 0, bytes), "clear GPU memory");
  throw_on_cuda_error(GDAKI_RUNTIME(cudaStreamSynchronize)(nullptr), "clear GPU memory");
  return owner;
}

std::shared_ptr<void> allocate_pinned(std::size_t bytes) {
  void* start = nullptr;
  throw_on_cuda_error(
      GDAKI_RUNTIME(cudaHostAlloc)(&start, bytes, cudaHostAllocMapped | cudaHostAllocPortable),
      "allocate " + std::to_string(bytes) + " bytes of pinned memory");
  std::memset(start, 0, bytes);
  return {start, GDAKI_RUNTIME(cudaFreeHost)};
}

void copy(void* to, const void* from, std::size_t bytes) {
  throw_on_cuda_error(GDAKI_RUNTIME(cudaMemcpy)(to, from, bytes, cudaMemcpyDefault),
                      "copy to or from GPU memory");
  // A copy from pageable memory may return before the data has reached the GPU.
  throw_on_cuda_error(GDAKI_RUNTIME(cudaStreamSynchronize)(nullptr), "copy to or from GPU memory");
}

std::shared_ptr<void> map_doorbell(void* host_address, std::size_t bytes) {
  const std::string action =
      "map the NIC's doorbell into the GPU (the NVIDIA driver needs PeerMappingOverride=1)";
  throw_on_cuda_error(
      GDAKI_RUNTIME(cudaHostRegister)(
          host_address, bytes, cudaHostRegisterPortable | cudaHostRegisterMapped | cudaHostRegisterIoMemory),
      action);
  std::shared_ptr<void> owner(host_address, GDAKI_RUNTIME(cudaHostUnregister));
  void* mapped = nullptr;
  throw_on_cuda_error(GDAKI_RUNTIME(cudaHostGetDevicePointer)(&mapped, host_address, /*flags=*/0), action);
  return {std::move(owner), mapped};
}

bool is_gpu_memory(const void* pointer) try {
  if (!is_cuda_loaded()) return false;
  cudaPointerAttributes attributes{};
  throw_on_cuda_error(GDAKI_RUNTIME(cudaPointerGetAttributes)(&attributes, pointer), "classify memory");
  return attributes.type == cudaMemoryTypeDevice;
} catch (const Error&) {
  return false;
}

DmaBuf export_dma_buf(const void* data, std::size_t bytes) {
  int supported = 0;
  GDAKI_DRIVER(cuDeviceGetAttribute)
  (&supported, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, current_device().ordinal);
  if (supported == 0) throw Error("the GPU exports no dma-buf (that needs NVIDIA's open kernel modules)");
  const auto page_size = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const auto address = reinterpret_cast<std::uintptr_t>(data);
  const std::size_t offset = address % page_size;
  const std::size_t rounded_bytes = (offset + bytes + page_size - 1) / page_size * page_size;
  int fd = -1;
  const CUresult result = GDAKI_DRIVER(cuMemGetHandleForAddressRange)(
      &fd, address - offset, rounded_bytes, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, /*flags=*/0);
  if (result != CUDA_SUCCESS)
    throw Error("cannot export GPU memory as a dma-buf: CUDA error " + std::to_string(result));
  const auto close_fd = [fd](void* /*unused*/) { close(fd); };
  return {.fd = fd, .offset = offset, .closer = {nullptr, close_fd}};
}

IpcHandle export_ipc_handle(void* allocation) {
  cudaIpcMemHandle_t handle{};
  throw_on_cuda_error(GDAKI_RUNTIME(cudaIpcGetMemHandle)(&handle, allocation),
                      "share GPU memory (GDAKI_TLS=^peer avoids this)");
  return std::bit_cast<IpcHandle>(handle);
}

std::shared_ptr<void> open_ipc_handle(const IpcHandle& handle) {
  void* start = nullptr;
  throw_on_cuda_error(GDAKI_RUNTIME(cudaIpcOpenMemHandle)(&start, std::bit_cast<cudaIpcMemHandle_t>(handle),
                                                          cudaIpcMemLazyEnablePeerAccess),
                      "map a peer's GPU memory (GDAKI_TLS=^peer avoids this)");
  return {start, GDAKI_RUNTIME(cudaIpcCloseMemHandle)};
}

}  // namespace gdaki::detail::gpu

#else  // This build has no CUDA.

namespace gdaki::detail::gpu {
namespace {

[[noreturn]] void throw_without_cuda() {
  throw Error("cannot use a GPU: gdaki was built without CUDA. Put nvcc on PATH and build it again");
}

}  // namespace

DeviceInfo current_device() { throw_without_cuda(); }
void set_device(int /*ordinal*/) { throw_without_cuda(); }
std::vector<DeviceInfo> list_devices() { throw_without_cuda(); }
bool can_access_peer(int /*ordinal*/, int /*peer_ordinal*/) { throw_without_cuda(); }
std::shared_ptr<void> allocate(std::size_t /*bytes*/) { throw_without_cuda(); }
std::shared_ptr<void> allocate_pinned(std::size_t /*bytes*/) { throw_without_cuda(); }
void copy(void* /*to*/, const void* /*from*/, std::size_t /*bytes*/) { throw_without_cuda(); }
std::shared_ptr<void> map_doorbell(void* /*host_address*/, std::size_t /*bytes*/) { throw_without_cuda(); }
bool is_gpu_memory(const void* /*pointer*/) { return false; }
DmaBuf export_dma_buf(const void* /*data*/, std::size_t /*bytes*/) { throw_without_cuda(); }
IpcHandle export_ipc_handle(void* /*allocation*/) { throw_without_cuda(); }
std::shared_ptr<void> open_ipc_handle(const IpcHandle& /*handle*/) { throw_without_cuda(); }

}  // namespace gdaki::detail::gpu

#endif
