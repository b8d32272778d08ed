// Devices, their attributes, and the names of errors.
#include <cstdio>
#include <optional>

#include "emu/preload/cuda/driver/driver.hpp"
#include "emu/preload/cuda/errors.hpp"
#include "emu/preload/cuda/pci_address.hpp"

using namespace verbatim::preload;
using namespace verbatim::preload::driver;

namespace {

// A run of attributes, by the number of the first, since older toolkits lack the later names.
struct Attributes {
  int first;
  std::initializer_list<int> values;
};

// Those of an H100 SXM5, from the programming guide's table for compute capability 9.0 and from deviceQuery.
// Multicast is the exception: it is not implemented.
std::optional<int> attribute_of(const cuda::GpuProperties& gpu, int attribute) {
  const std::initializer_list<Attributes> all{
      // Threads in a block; the dimensions of a block and of a grid.
      {1, {gpu.threads_per_block, 1024, 1024, 64, INT32_MAX, 65535, 65535}},
      // Shared and constant memory, warp size, pitch, registers, clock, texture alignment.
      {8, {48 * 1024, 65536, 32, INT32_MAX, 65536, gpu.clock_khz, 512}},
      // Overlap, multiprocessors, watchdog, integrated, mapped host memory, compute mode.
      {15, {1, gpu.multiprocessors, 0, 0, 1, CU_COMPUTEMODE_DEFAULT}},
      // Textures in 1, 2 and 3 dimensions, and layered in 2; surface alignment.
      {21, {131072, 131072, 65536, 16384, 16384, 16384, 32768, 32768, 2048, 512}},
      // Concurrent kernels, ECC, PCI bus and device, TCC, memory clock and bus width, L2 cache.
      {31, {1, 1, gpu.pci_bus, 0, 0, 2'619'000, 5120, 50 << 20}},
      // Threads on a multiprocessor, copy engines, unified addressing.
      {39, {gpu.threads_per_multiprocessor, 3, 1}},
      // Textures: layered in 1 dimension, gathered, and the other limits in 3. PCI domain, pitch alignment.
      {42, {32768, 2048, 1, 32768, 32768, 8192, 8192, 32768, 0, 32}},
      // Cubemap textures; surfaces in 1, 2 and 3 dimensions.
      {52, {32768, 32768, 2046, 32768, 131072, 65536, 16384, 16384, 16384}},
      // Layered and cubemap surfaces; linear and mipmapped textures.
      {61,
       {32768, 2048, 32768, 32768, 2048, 32768, 32768, 2046, 1 << 28, 131072, 65000, 2'097'120, 32768,
        32768}},
      // Compute capability, mipmapped textures in 1 dimension, priorities, L1 caches.
      {75, {gpu.compute_capability / 10, gpu.compute_capability % 10, 32768, 1, 1, 1}},
      // A multiprocessor's shared memory and registers, managed memory, boards, host atomics, speed of
      // doubles.
      {81, {gpu.shared_per_multiprocessor, 65536, 1, 0, 0, 0, 2}},
      // Pageable and managed access, preemption, host pointers, the first stream memory operations.
      {88, {0, 1, 1, 1, 0, 0, 0}},
      // Cooperative launches, shared memory on request, flushes, registration, host page tables and access.
      {95, {1, 1, gpu.shared_per_block, 0, 1, 0, 0}},
      // Virtual memory and its three kinds of handle, blocks on a multiprocessor, compression, L2 policies.
      {102, {1, 1, 0, 0, 32, 1, 32'768'000, 1 << 27}},
      // RDMA with virtual memory, reserved shared memory, sparse arrays, read-only registration, semaphores,
      // pools.
      {110, {1, gpu.reserved_shared_per_block, 1, 1, 1, 1}},
      {116,
       {1, CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST, CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER,
        CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR}},
      // Clusters, deferred arrays, stream memory operations, dma-buf, IPC events, sync domains, tensor maps.
      {120, {1, 1, 1, 1, gpu.dma_buf, 1, 4, 1}},
      // Fabric handles, function pointers, the device's NUMA, multicast, MPS, the host's NUMA node.
      {128, {0, 1, 0, -1, 0, 0, 0}},
      // Graphics and decompression; the PCI ids.
      {135, {0, 0, 0, 0, 0x2330'10de, 0x16c1'10de}},
      // Host memory: virtual, pooled and between nodes with NUMA; pooled and virtual without; dma-buf;
      // atomics.
      {141, {1, 1, 0, 1, 1, 0, 0}},
  };
  for (const auto& [first, values] : all) {
    if (attribute >= first && attribute - first < std::ssize(values))
      return values.begin()[attribute - first];
  }
  return std::nullopt;
}

CUresult copy_text(char* text, int size, const char* from) {
  if (text == nullptr || size <= 0) return CUDA_ERROR_INVALID_VALUE;
  std::snprintf(text, static_cast<std::size_t>(size), "%s", from);
  return CUDA_SUCCESS;
}

CUresult check_devices(CUdevice one, CUdevice other) {
  return check_device(one) != CUDA_SUCCESS ? check_device(one) : check_device(other);
}

CUresult give_text(const char** result, CUresult error, const char* StatusText::*field) {
  const StatusText& text = text_of(error);
  return give(result, (text.driver_name != nullptr ? text : kStatusTexts.back()).*field);
}

}  // namespace

extern "C" {

CUresult cuGetErrorName(CUresult error, const char** name) {
  return give_text(name, error, &StatusText::driver_name);
}
CUresult cuGetErrorString(CUresult error, const char** text) {
  return give_text(text, error, &StatusText::description);
}

CUresult cuDeviceGetCount(int* count) { return give(count, device_count(), check_device(0)); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return give(device, ordinal, check_device(ordinal)); }

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  if (const CUresult status = check_device(device)) return status;
  const std::optional<int> known = attribute_of(properties_of(device), attribute);
  return known ? give(value, *known) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceTotalMem_v2(std::size_t* bytes, CUdevice device) {
  if (const CUresult status = check_device(device)) return status;
  return give(bytes, properties_of(device).memory);
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  if (const CUresult status = check_device(device)) return status;
  return give(uuid, properties_of(device).uuid);
}
VERBATIM_SAME_AS(cuDeviceGetUuid, cuDeviceGetUuid_v2);

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  if (const CUresult status = check_device(device)) return status;
  return copy_text(name, size, properties_of(device).name.data());
}

CUresult cuDeviceGetPCIBusId(char* text, int size, CUdevice device) {
  if (const CUresult status = check_device(device)) return status;
  std::array<char, 32> address{};
  std::snprintf(address.data(), address.size(), "0000:%02X:00.0",
                static_cast<unsigned>(properties_of(device).pci_bus));
  return copy_text(text, size, address.data());
}

CUresult cuDeviceGetByPCIBusId(CUdevice* device, const char* text) {
  if (text == nullptr) return CUDA_ERROR_INVALID_VALUE;
  CUdevice found = 0;
  while (check_device(found) == CUDA_SUCCESS && properties_of(found).pci_bus != pci_bus_of(text)) ++found;
  return give(device, found, check_device(found));
}

CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
  if (const CUresult status = check_devices(device, peer)) return status;
  return give(can, device != peer ? properties_of(device).peer_access : 0);
}

CUresult cuDeviceGetP2PAttribute(int* value, CUdevice_P2PAttribute attribute, CUdevice device,
                                 CUdevice peer) {
  constexpr int kOnlyPartialAtomics = 5;
  if (const CUresult status = check_devices(device, peer)) return status;
  if (device == peer) return CUDA_ERROR_INVALID_DEVICE;
  const cuda::GpuProperties& gpu = properties_of(device);
  switch (static_cast<int>(attribute)) {
    case CU_DEVICE_P2P_ATTRIBUTE_PERFORMANCE_RANK:
    case kOnlyPartialAtomics: return give(value, 0);
    case CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED:
    case CU_DEVICE_P2P_ATTRIBUTE_CUDA_ARRAY_ACCESS_SUPPORTED: return give(value, gpu.peer_access);
    case CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED:
      return give(value, gpu.peer_access != 0 && gpu.nvlink_gbps > 0);
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}

// A NIC's write is visible as soon as it has landed.
CUresult cuFlushGPUDirectRDMAWrites(CUflushGPUDirectRDMAWritesTarget /*target*/,
                                    CUflushGPUDirectRDMAWritesScope /*scope*/) {
  return send(cuda::DescribeContext{});
}
}
