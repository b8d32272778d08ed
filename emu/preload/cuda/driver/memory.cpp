// The driver API's allocation, registration and description of memory, and its IPC handles.
#include <sys/mman.h>
#include <unistd.h>

#include "emu/preload/cuda/driver/driver.hpp"

namespace verbatim::preload::driver {
namespace {

std::size_t page_size() { return static_cast<std::size_t>(getpagesize()); }

// Pinned or managed memory is a file that the simulator creates, and that the simulator and this process both
// map.
template <class Pointer>
CUresult allocate_on_host(Pointer* pointer, std::size_t size, unsigned flags, bool is_managed) {
  if (pointer == nullptr || size == 0) return CUDA_ERROR_INVALID_VALUE;
  void* const address = reserve_addresses(size);
  if (address == nullptr) return CUDA_ERROR_OUT_OF_MEMORY;
  int descriptor = -1;
  CUresult status = send_request(
      cuda::AllocateOnHost{{to_integer(address), size}, flags, cuda::to_flag(is_managed)}, &descriptor);
  if (status == CUDA_SUCCESS) {
    status = map_and_close(address, size, descriptor);
    if (status != CUDA_SUCCESS)
      send_request(cuda::FreeMemory{to_integer(address), cuda::to_flag(!is_managed)});
  }
  if (status != CUDA_SUCCESS) munmap(address, size);
  return set_result(pointer, address, status);
}

CUresult free_memory(CUdeviceptr address, bool is_pinned) {
  if (address == 0) return check_current_context();
  cuda::FreeMemory request{address, cuda::to_flag(is_pinned)};
  const CUresult status = send_request(request);
  if (request.bytes_to_unmap > 0) munmap(cast_to<void*>(address), request.bytes_to_unmap);
  return status;
}

// Sends the request, and also fails if CUDA has neither allocated nor registered the memory. The simulator
// reports such memory as a success with an empty mapping.
CUresult describe_known_pointer(cuda::DescribePointer& pointer) {
  const CUresult status = send_request(pointer);
  return status == CUDA_SUCCESS && pointer.mapping.size == 0 ? CUDA_ERROR_INVALID_VALUE : status;
}

template <class T, class Value>
CUresult set_typed_result(void* data, Value value) {
  return set_result(static_cast<T*>(data), value);
}

CUresult get_pointer_attribute(void* data, CUpointer_attribute attribute,
                               const cuda::DescribePointer& pointer) {
  constexpr int kHardwareDecompression = 21;  // Older toolkits lack this name.
  const bool is_known = pointer.mapping.size > 0;
  const bool is_device_memory = pointer.is_on_gpu != 0 || pointer.is_managed != 0;
  const unsigned type = is_device_memory ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
  switch (static_cast<int>(attribute)) {
    case CU_POINTER_ATTRIBUTE_CONTEXT: return set_typed_result<CUcontext>(data, pointer.context);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: return set_typed_result<unsigned>(data, is_known ? type : 0);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return set_typed_result<CUdeviceptr>(data, is_known ? pointer.address : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return set_typed_result<void*>(data, pointer.is_on_gpu == 0 ? pointer.address : 0);
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS: return set_typed_result<unsigned>(data, pointer.has_sync_memops);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID:
      return set_typed_result<unsigned long long>(data, pointer.buffer_id);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED: return set_typed_result<unsigned>(data, pointer.is_managed);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return set_typed_result<int>(data, is_known ? pointer.device : int{CU_DEVICE_INVALID});
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
      return set_typed_result<unsigned>(data, pointer.is_legacy_ipc_capable);
    case CU_POINTER_ATTRIBUTE_MAPPED: return set_typed_result<unsigned>(data, is_known);
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
      return set_typed_result<unsigned>(data, pointer.is_rdma_capable);
    case kHardwareDecompression: return set_typed_result<unsigned>(data, 0);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return set_typed_result<CUdeviceptr>(data, pointer.range.address);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return set_typed_result<std::size_t>(data, pointer.range.size);
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
      return set_typed_result<unsigned long long>(data, pointer.handle_types);
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS: return set_typed_result<unsigned>(data, pointer.access_flags);
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE: return set_typed_result<CUmemoryPool>(data, pointer.pool);
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE: return set_typed_result<std::size_t>(data, pointer.mapping.size);
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
      return set_typed_result<CUdeviceptr>(data, pointer.mapping.address);
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}

// Managed memory always stays on the host, so advice and prefetches only have their range checked.
CUresult check_managed_range(CUdeviceptr address, std::size_t size) {
  cuda::DescribePointer pointer{address};
  if (const CUresult status = describe_known_pointer(pointer)) return status;
  const bool is_inside = size <= pointer.mapping.size - (address - pointer.mapping.address);
  return pointer.is_managed != 0 && is_inside ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// An IPC handle holds this number and then an export id, by which the simulator knows the shared object.
// NVSHMEM passes a handle's first int to close(), so that int must not be a valid file descriptor. Here it is
// -2, and the top three bytes spell "IPC".
constexpr std::uint64_t kIpcMagic = 0x4350'49ff'ffff'fffe;
using IpcWords = std::array<std::uint64_t, CU_IPC_HANDLE_SIZE / 8>;

// Returns 0, which no export has, for a handle that did not come from Verbatim.
template <class IpcHandle>
std::uint64_t export_id_in(const IpcHandle& handle) {
  const auto words = std::bit_cast<IpcWords>(handle);
  return words[0] == kIpcMagic ? words[1] : 0;
}

template <class IpcHandle, class Request>
CUresult export_ipc_handle(IpcHandle* handle, Request request) {
  const CUresult status = send_request(request);
  return set_result(handle, IpcWords{kIpcMagic, request.export_id}, status);
}

}  // namespace

void* reserve_addresses(std::size_t size, std::size_t alignment, void* preferred_address) {
  const auto map_inaccessible = [](void* hint, std::size_t bytes) {
    void* const mapped = mmap(hint, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return mapped != MAP_FAILED ? static_cast<char*>(mapped) : nullptr;
  };
  char* start = map_inaccessible(preferred_address, size);
  if (start == nullptr) return nullptr;
  if (to_integer(start) % alignment != 0) {
    // A larger range is reserved instead, and the parts before and after the aligned range are given back.
    munmap(start, size);
    const bool overflows = size + alignment <= size;
    char* const padded = overflows ? nullptr : map_inaccessible(nullptr, size + alignment);
    if (padded == nullptr) return nullptr;
    const std::size_t leading_bytes = (alignment - to_integer(padded) % alignment) % alignment;
    start = padded + leading_bytes;
    munmap(padded, leading_bytes);
    munmap(start + size, alignment - leading_bytes);
  }
  madvise(start, size, MADV_DONTDUMP);
  return start;
}

CUresult map_and_close(void* address, std::size_t size, int descriptor) {
  const void* const mapped =
      mmap(address, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, descriptor, 0);
  close(descriptor);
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
  const CUresult status = send_request(gpu);
  set_optional_result(free, gpu.properties.free_memory_bytes);
  set_optional_result(total, gpu.properties.memory_bytes);
  return status;
}

CUresult cuMemAlloc_v2(CUdeviceptr* pointer, std::size_t size) {
  return send_for_result(pointer, cuda::AllocateOnDevice{size}, &cuda::AllocateOnDevice::address);
}

CUresult cuMemAllocPitch_v2(CUdeviceptr* pointer, std::size_t* pitch, std::size_t width, std::size_t height,
                            unsigned /*element_bytes*/) {
  constexpr std::size_t kPitchAlignment = 512;  // The same as the device's TEXTURE_ALIGNMENT.
  if (width > INT32_MAX || height > INT32_MAX) return CUDA_ERROR_OUT_OF_MEMORY;
  const std::size_t aligned_width = (width + kPitchAlignment - 1) / kPitchAlignment * kPitchAlignment;
  if (const CUresult status = set_result(pitch, aligned_width)) return status;
  return cuMemAlloc_v2(pointer, *pitch * height);
}

CUresult cuMemFree_v2(CUdeviceptr pointer) { return free_memory(pointer, /*is_pinned=*/false); }

CUresult cuMemHostAlloc(void** pointer, std::size_t size, unsigned flags) {
  return allocate_on_host(pointer, size, flags, /*is_managed=*/false);
}
CUresult cuMemAllocHost_v2(void** pointer, std::size_t size) {
  return cuMemHostAlloc(pointer, size, /*flags=*/0);
}
CUresult cuMemFreeHost(void* pointer) { return free_memory(to_integer(pointer), /*is_pinned=*/true); }

CUresult cuMemAllocManaged(CUdeviceptr* pointer, std::size_t size, unsigned flags) {
  if (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST) return CUDA_ERROR_INVALID_VALUE;
  return allocate_on_host(pointer, size, /*flags=*/0, /*is_managed=*/true);
}
CUresult cuMemAdvise(CUdeviceptr pointer, std::size_t size, CUmem_advise /*advice*/, CUdevice /*device*/) {
  return check_managed_range(pointer, size);
}
CUresult cuMemAdvise_v2(CUdeviceptr pointer, std::size_t size, CUmem_advise /*advice*/,
                        CUmemLocation /*location*/) {
  return check_managed_range(pointer, size);
}
CUresult cuMemPrefetchAsync(CUdeviceptr pointer, std::size_t size, CUdevice /*device*/, CUstream /*stream*/) {
  return check_managed_range(pointer, size);
}
CUresult cuMemPrefetchAsync_v2(CUdeviceptr pointer, std::size_t size, CUmemLocation /*location*/,
                               unsigned /*flags*/, CUstream /*stream*/) {
  return check_managed_range(pointer, size);
}
// Advice and prefetches are not stored, so this answers as if there had been none.
CUresult cuMemRangeGetAttribute(void* data, std::size_t data_size, CUmem_range_attribute attribute,
                                CUdeviceptr pointer, std::size_t size) {
  if (const CUresult status = check_managed_range(pointer, size)) return status;
  if (data == nullptr || data_size % sizeof(int) != 0) return CUDA_ERROR_INVALID_VALUE;
  const bool is_device_ordinal = attribute >= CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION &&
                                 attribute <= CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION;
  std::fill_n(static_cast<int*>(data), data_size / sizeof(int),
              is_device_ordinal ? int{CU_DEVICE_INVALID} : 0);
  return CUDA_SUCCESS;
}

CUresult cuMemHostRegister_v2(void* pointer, std::size_t size, unsigned flags) {
  return send_request(cuda::RegisterHostMemory{.range = {to_integer(pointer), size},
                                               .flags = flags,
                                               .is_io_memory = flags & CU_MEMHOSTREGISTER_IOMEMORY});
}
VERBATIM_ALIAS(cuMemHostRegister, cuMemHostRegister_v2);
CUresult cuMemHostUnregister(void* pointer) {
  return send_request(cuda::UnregisterHostMemory{to_integer(pointer)});
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr* mapped, void* address, unsigned flags) {
  cuda::DescribePointer pointer{to_integer(address)};
  if (const CUresult status = describe_known_pointer(pointer)) return status;
  return pointer.is_on_gpu == 0 && flags == 0 ? set_result(mapped, address) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemHostGetFlags(unsigned* flags, void* address) {
  cuda::DescribePointer pointer{to_integer(address)};
  if (const CUresult status = describe_known_pointer(pointer)) return status;
  return pointer.is_on_gpu == 0 ? set_result(flags, pointer.host_flags | CU_MEMHOSTALLOC_DEVICEMAP)
                                : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr* base, std::size_t* size, CUdeviceptr address) {
  cuda::DescribePointer pointer{address};
  if (const CUresult status = send_request(pointer)) return status;
  if (pointer.mapping.size == 0) return CUDA_ERROR_NOT_FOUND;
  set_optional_result(base, pointer.mapping.address);
  set_optional_result(size, pointer.mapping.size);
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void* data, CUpointer_attribute attribute, CUdeviceptr address) {
  cuda::DescribePointer pointer{address};
  if (const CUresult status = describe_known_pointer(pointer)) return status;
  if (attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER && pointer.is_on_gpu != 0)
    return CUDA_ERROR_INVALID_VALUE;
  return get_pointer_attribute(data, attribute, pointer);
}

// Unlike cuPointerGetAttribute, this succeeds for any address.
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** data,
                                CUdeviceptr address) {
  if (attributes == nullptr || data == nullptr) return CUDA_ERROR_INVALID_VALUE;
  cuda::DescribePointer pointer{address};
  CUresult status = send_request(pointer);
  for (unsigned i = 0; i < count && status == CUDA_SUCCESS; ++i)
    status = get_pointer_attribute(data[i], attributes[i], pointer);
  return status;
}

CUresult cuPointerSetAttribute(const void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  if (value == nullptr || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS) return CUDA_ERROR_INVALID_VALUE;
  return send_request(cuda::SetSyncMemops{address, cuda::to_flag(*static_cast<const char*>(value) != 0)});
}

// An emulated dma-buf is an in-memory file that holds the address and size of the range. Whether the range is
// GPU memory is checked only when the file descriptor is registered with a NIC.
CUresult cuMemGetHandleForAddressRange(void* handle, CUdeviceptr pointer, std::size_t size,
                                       CUmemRangeHandleType type, unsigned long long /*flags*/) {
  if (const CUresult status = check_initialized()) return status;
  if (properties_of(0).has_dma_buf == 0) return CUDA_ERROR_NOT_SUPPORTED;
  const bool is_whole_pages = size > 0 && pointer % page_size() == 0 && size % page_size() == 0;
  if (handle == nullptr || type != CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD || !is_whole_pages)
    return CUDA_ERROR_INVALID_VALUE;
  const verbatim::protocol::DmaBuf range{verbatim::protocol::DmaBuf::kMagic, pointer, size};
  const int descriptor = memfd_create("verbatim-dma-buf", MFD_CLOEXEC);
  if (write(descriptor, &range, sizeof range) == sizeof range)
    return set_result(static_cast<int*>(handle), descriptor);
  close(descriptor);
  return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr pointer) {
  return export_ipc_handle(handle, cuda::ExportMemory{pointer});
}
CUresult cuIpcOpenMemHandle_v2(CUdeviceptr* pointer, CUipcMemHandle handle, unsigned /*flags*/) {
  return send_for_result(pointer, cuda::ImportMemory{export_id_in(handle)}, &cuda::ImportMemory::address);
}
VERBATIM_ALIAS(cuIpcOpenMemHandle, cuIpcOpenMemHandle_v2);
CUresult cuIpcCloseMemHandle(CUdeviceptr pointer) { return send_request(cuda::CloseImportedMemory{pointer}); }

CUresult cuIpcGetEventHandle(CUipcEventHandle* handle, CUevent event) {
  return export_ipc_handle(handle, cuda::ExportEvent{to_integer(event)});
}
CUresult cuIpcOpenEventHandle(CUevent* event, CUipcEventHandle handle) {
  return send_for_result(event, cuda::ImportEvent{export_id_in(handle)}, &cuda::ImportEvent::event);
}
}
