// Allocating, pinning and describing memory, and sharing it through IPC handles.
#include <sys/mman.h>
#include <unistd.h>

#include "emu/preload/cuda/driver/driver.hpp"

namespace verbatim::preload::driver {
namespace {

std::size_t page_size() { return static_cast<std::size_t>(getpagesize()); }

template <class Pointer>
CUresult allocate_on_host(Pointer* pointer, std::size_t size, unsigned flags, bool managed) {
  if (pointer == nullptr || size == 0) return CUDA_ERROR_INVALID_VALUE;
  void* const address = reserve_addresses(size, 1);
  if (address == nullptr) return CUDA_ERROR_OUT_OF_MEMORY;
  int file = -1;
  CUresult status = send(cuda::AllocateOnHost{{word(address), size}, flags, flag(managed)}, &file);
  if (status == CUDA_SUCCESS) {
    status = map_file(address, size, file);
    if (status != CUDA_SUCCESS) send(cuda::Free{word(address), flag(!managed)});
  }
  if (status != CUDA_SUCCESS) munmap(address, size);
  return give(pointer, address, status);
}

CUresult free_memory(CUdeviceptr address, bool pinned) {
  if (address == 0) return send(cuda::DescribeContext{});
  cuda::Free message{address, flag(pinned)};
  const CUresult status = send(message);
  if (message.host_size > 0) munmap(as<void*>(address), message.host_size);
  return status;
}

// Fails for memory that CUDA does not know.
CUresult describe(cuda::DescribePointer& pointer) {
  const CUresult status = send(pointer);
  return status == CUDA_SUCCESS && pointer.mapping.size == 0 ? CUDA_ERROR_INVALID_VALUE : status;
}

template <class T, class Value>
CUresult store(void* data, Value value) {
  return give(static_cast<T*>(data), value);
}

CUresult give_attribute(void* data, CUpointer_attribute attribute, const cuda::DescribePointer& pointer) {
  constexpr int kHardwareDecompression = 21;
  const bool known = pointer.mapping.size > 0;
  const bool on_device = pointer.on_gpu != 0 || pointer.managed != 0;
  const unsigned type = on_device ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
  switch (static_cast<int>(attribute)) {
    case CU_POINTER_ATTRIBUTE_CONTEXT: return store<CUcontext>(data, pointer.context);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: return store<unsigned>(data, known ? type : 0);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: return store<CUdeviceptr>(data, known ? pointer.address : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return store<void*>(data, pointer.on_gpu == 0 ? pointer.address : 0);
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS: return store<unsigned>(data, pointer.sync_memops);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID: return store<unsigned long long>(data, pointer.id);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED: return store<unsigned>(data, pointer.managed);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return store<int>(data, known ? pointer.device : int{CU_DEVICE_INVALID});
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE: return store<unsigned>(data, pointer.legacy_ipc);
    case CU_POINTER_ATTRIBUTE_MAPPED: return store<unsigned>(data, known);
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE: return store<unsigned>(data, pointer.rdma_capable);
    case kHardwareDecompression: return store<unsigned>(data, 0);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: return store<CUdeviceptr>(data, pointer.range.address);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return store<std::size_t>(data, pointer.range.size);
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
      return store<unsigned long long>(data, pointer.handle_types);
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS: return store<unsigned>(data, pointer.access);
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE: return store<CUmemoryPool>(data, pointer.pool);
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE: return store<std::size_t>(data, pointer.mapping.size);
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR: return store<CUdeviceptr>(data, pointer.mapping.address);
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}

// Managed memory stays on the host, so advice and prefetches have nothing to move.
CUresult check_managed(CUdeviceptr address, std::size_t size) {
  cuda::DescribePointer pointer{address};
  if (const CUresult status = describe(pointer)) return status;
  const bool inside = size <= pointer.mapping.size - (address - pointer.mapping.address);
  return pointer.managed != 0 && inside ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// NVSHMEM closes a handle's first word as if it were a descriptor, so that is negative.
constexpr std::uint64_t kIpcMark = 0x4350'49ff'ffff'fffe;
using IpcWords = std::array<std::uint64_t, CU_IPC_HANDLE_SIZE / 8>;

template <class IpcHandle>
std::uint64_t name_in(const IpcHandle& handle) {
  const auto words = std::bit_cast<IpcWords>(handle);
  return words[0] == kIpcMark ? words[1] : 0;
}

template <class IpcHandle, class Request>
CUresult export_as(IpcHandle* handle, Request message) {
  const CUresult status = send(message);
  return give(handle, IpcWords{kIpcMark, message.name}, status);
}

}  // namespace

void* reserve_addresses(std::size_t size, std::size_t alignment, void* wish) {
  const auto map = [](void* at, std::size_t bytes) {
    void* const mapped = mmap(at, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return mapped != MAP_FAILED ? static_cast<char*>(mapped) : nullptr;
  };
  char* start = map(wish, size);
  if (start != nullptr && word(start) % alignment != 0) {
    munmap(start, size);
    char* const wider = size + alignment > size ? map(nullptr, size + alignment) : nullptr;
    if (wider == nullptr) return nullptr;
    start = wider + -word(wider) % alignment;
    munmap(wider, static_cast<std::size_t>(start - wider));
    munmap(start + size, static_cast<std::size_t>(wider + alignment - start));
  }
  if (start != nullptr) madvise(start, size, MADV_DONTDUMP);
  return start;
}

CUresult map_file(void* address, std::size_t size, int file) {
  const void* const mapped = mmap(address, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0);
  close(file);
  return mapped != MAP_FAILED ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

}  // namespace verbatim::preload::driver

using namespace verbatim::preload;
using namespace verbatim::preload::driver;

extern "C" {

CUresult cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  CUdevice device = 0;
  if (const CUresult status = cuCtxGetDevice(&device)) return status;
  cuda::DescribeGpu gpu{index_in_host(device)};
  const CUresult status = send(gpu);
  offer(free, gpu.properties.free_memory);
  offer(total, gpu.properties.memory);
  return status;
}

CUresult cuMemAlloc_v2(CUdeviceptr* pointer, std::size_t size) {
  return fetch(pointer, cuda::Allocate{size}, &cuda::Allocate::address);
}

CUresult cuMemAllocPitch_v2(CUdeviceptr* pointer, std::size_t* pitch, std::size_t width, std::size_t height,
                            unsigned /*element*/) {
  constexpr std::size_t kAlignment = 512;
  if (width > INT32_MAX || height > INT32_MAX) return CUDA_ERROR_OUT_OF_MEMORY;
  if (const CUresult status = give(pitch, (width + kAlignment - 1) / kAlignment * kAlignment)) return status;
  return cuMemAlloc_v2(pointer, *pitch * height);
}

CUresult cuMemFree_v2(CUdeviceptr pointer) { return free_memory(pointer, false); }

CUresult cuMemHostAlloc(void** pointer, std::size_t size, unsigned flags) {
  return allocate_on_host(pointer, size, flags, false);
}
CUresult cuMemAllocHost_v2(void** pointer, std::size_t size) { return cuMemHostAlloc(pointer, size, 0); }
CUresult cuMemFreeHost(void* pointer) { return free_memory(word(pointer), true); }

CUresult cuMemAllocManaged(CUdeviceptr* pointer, std::size_t size, unsigned flags) {
  if (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST) return CUDA_ERROR_INVALID_VALUE;
  return allocate_on_host(pointer, size, 0, true);
}
CUresult cuMemAdvise(CUdeviceptr pointer, std::size_t size, CUmem_advise /*advice*/, CUdevice /*device*/) {
  return check_managed(pointer, size);
}
CUresult cuMemAdvise_v2(CUdeviceptr pointer, std::size_t size, CUmem_advise /*advice*/,
                        CUmemLocation /*location*/) {
  return check_managed(pointer, size);
}
CUresult cuMemPrefetchAsync(CUdeviceptr pointer, std::size_t size, CUdevice /*device*/, CUstream /*stream*/) {
  return check_managed(pointer, size);
}
CUresult cuMemPrefetchAsync_v2(CUdeviceptr pointer, std::size_t size, CUmemLocation /*location*/,
                               unsigned /*flags*/, CUstream /*stream*/) {
  return check_managed(pointer, size);
}
// It answers as for memory that has had neither advice nor a prefetch.
CUresult cuMemRangeGetAttribute(void* data, std::size_t room, CUmem_range_attribute attribute,
                                CUdeviceptr pointer, std::size_t size) {
  if (const CUresult status = check_managed(pointer, size)) return status;
  if (data == nullptr || room % sizeof(int) != 0) return CUDA_ERROR_INVALID_VALUE;
  const bool is_device = attribute >= CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION &&
                         attribute <= CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION;
  std::fill_n(static_cast<int*>(data), room / sizeof(int), is_device ? int{CU_DEVICE_INVALID} : 0);
  return CUDA_SUCCESS;
}

CUresult cuMemHostRegister_v2(void* pointer, std::size_t size, unsigned flags) {
  return send(cuda::RegisterHost{{word(pointer), size}, flags, flags & CU_MEMHOSTREGISTER_IOMEMORY});
}
VERBATIM_SAME_AS(cuMemHostRegister, cuMemHostRegister_v2);
CUresult cuMemHostUnregister(void* pointer) { return send(cuda::UnregisterHost{word(pointer)}); }

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr* mapped, void* address, unsigned flags) {
  cuda::DescribePointer pointer{word(address)};
  if (const CUresult status = describe(pointer)) return status;
  return pointer.on_gpu == 0 && flags == 0 ? give(mapped, address) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemHostGetFlags(unsigned* flags, void* address) {
  cuda::DescribePointer pointer{word(address)};
  if (const CUresult status = describe(pointer)) return status;
  return pointer.on_gpu == 0 ? give(flags, pointer.flags | CU_MEMHOSTALLOC_DEVICEMAP)
                             : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr* base, std::size_t* size, CUdeviceptr address) {
  cuda::DescribePointer pointer{address};
  if (const CUresult status = send(pointer)) return status;
  if (pointer.mapping.size == 0) return CUDA_ERROR_NOT_FOUND;
  offer(base, pointer.mapping.address);
  offer(size, pointer.mapping.size);
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void* data, CUpointer_attribute attribute, CUdeviceptr address) {
  cuda::DescribePointer pointer{address};
  if (const CUresult status = describe(pointer)) return status;
  if (attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER && pointer.on_gpu != 0) return CUDA_ERROR_INVALID_VALUE;
  return give_attribute(data, attribute, pointer);
}

// Unlike the last, it succeeds for any address.
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** data,
                                CUdeviceptr address) {
  if (attributes == nullptr || data == nullptr) return CUDA_ERROR_INVALID_VALUE;
  cuda::DescribePointer pointer{address};
  CUresult status = send(pointer);
  for (unsigned at = 0; at < count && status == CUDA_SUCCESS; ++at)
    status = give_attribute(data[at], attributes[at], pointer);
  return status;
}

CUresult cuPointerSetAttribute(const void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  if (value == nullptr || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS) return CUDA_ERROR_INVALID_VALUE;
  return send(cuda::SetSyncMemops{address, flag(*static_cast<const char*>(value) != 0)});
}

// That the range is GPU memory shows when it is registered.
CUresult cuMemGetHandleForAddressRange(void* handle, CUdeviceptr pointer, std::size_t size,
                                       CUmemRangeHandleType type, unsigned long long /*flags*/) {
  if (const CUresult status = check_device(0)) return status;
  if (properties_of(0).dma_buf == 0) return CUDA_ERROR_NOT_SUPPORTED;
  if (handle == nullptr || type != CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD || size == 0 ||
      (pointer | size) % page_size() != 0)
    return CUDA_ERROR_INVALID_VALUE;
  const verbatim::protocol::DmaBuf range{verbatim::protocol::DmaBuf::kMark, pointer, size};
  const int file = memfd_create("verbatim-dma-buf", MFD_CLOEXEC);
  if (write(file, &range, sizeof range) == sizeof range) return give(static_cast<int*>(handle), file);
  close(file);
  return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr pointer) {
  return export_as(handle, cuda::ExportMemory{pointer});
}
CUresult cuIpcOpenMemHandle_v2(CUdeviceptr* pointer, CUipcMemHandle handle, unsigned /*flags*/) {
  return fetch(pointer, cuda::ImportMemory{name_in(handle)}, &cuda::ImportMemory::address);
}
VERBATIM_SAME_AS(cuIpcOpenMemHandle, cuIpcOpenMemHandle_v2);
CUresult cuIpcCloseMemHandle(CUdeviceptr pointer) { return send(cuda::CloseImportedMemory{pointer}); }

CUresult cuIpcGetEventHandle(CUipcEventHandle* handle, CUevent event) {
  return export_as(handle, cuda::ExportEvent{word(event)});
}
CUresult cuIpcOpenEventHandle(CUevent* event, CUipcEventHandle handle) {
  return fetch(event, cuda::ImportEvent{name_in(handle)}, &cuda::ImportEvent::event);
}
}
