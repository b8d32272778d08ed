// The driver API's virtual memory management, and its stream-ordered allocator with memory pools.
#include <sys/mman.h>
#include <sys/stat.h>

#include "emu/preload/cuda/driver/driver.hpp"

using namespace verbatim::preload;
using namespace verbatim::preload::driver;

namespace {

// Memory can be shared only through file descriptors. Fabric handles need a channel of IMEX, NVIDIA's service
// for sharing memory between hosts; without one NVIDIA's driver refuses them too, and libraries fall back to
// file descriptors.
CUresult check_handle_types(unsigned types) {
  const unsigned unsupported_types = types & ~unsigned{CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR};
  return unsupported_types == 0 ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
}

CUresult check_location(const CUmemLocation& location) {
  if (location.type == CU_MEM_LOCATION_TYPE_DEVICE) return check_device(location.id);
  // An emulated host has only one NUMA node.
  const bool is_on_host = location.type == CU_MEM_LOCATION_TYPE_HOST ||
                          (location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA && location.id == 0);
  return is_on_host ? check_initialized() : CUDA_ERROR_INVALID_VALUE;
}

CUresult check_properties(const CUmemAllocationProp* properties) {
  if (properties == nullptr || properties->type != CU_MEM_ALLOCATION_TYPE_PINNED)
    return CUDA_ERROR_INVALID_VALUE;
  return check_location(properties->location);
}

// Calls `set_access` for each description that is about a device. Those about the host have no effect,
// because the host may always access the host memory that it has mapped.
template <class SetAccess>
CUresult for_each_device(const CUmemAccessDesc* descriptions, std::size_t count, SetAccess set_access) {
  if (descriptions == nullptr || count == 0) return CUDA_ERROR_INVALID_VALUE;
  for (const CUmemAccessDesc& description : std::span(descriptions, count)) {
    CUresult status = check_location(description.location);
    if (status == CUDA_SUCCESS && description.location.type == CU_MEM_LOCATION_TYPE_DEVICE)
      status = set_access(static_cast<std::uint32_t>(description.location.id), description.flags);
    if (status != CUDA_SUCCESS) return status;
  }
  return CUDA_SUCCESS;
}

// The attributes before the release threshold are of type int, and the others are of type cuuint64_t.
bool has_int_value(CUmemPool_attribute attribute) { return attribute < CU_MEMPOOL_ATTR_RELEASE_THRESHOLD; }

CUresult get_device_pool(CUmemoryPool* pool, CUdevice device, Handle cuda::GetDevicePools::*field) {
  return send_for_result(pool, cuda::GetDevicePools{ordinal_of(device)}, field);
}

}  // namespace

extern "C" {

CUresult cuMemGetAllocationGranularity(std::size_t* granularity, const CUmemAllocationProp* properties,
                                       CUmemAllocationGranularity_flags /*option*/) {
  if (properties == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return set_result(granularity, cuda::kAllocationGranularity, check_location(properties->location));
}

CUresult cuMemAddressReserve(CUdeviceptr* pointer, std::size_t size, std::size_t alignment,
                             CUdeviceptr preferred_address, unsigned long long flags) {
  const bool has_valid_size = size > 0 && size % cuda::kAllocationGranularity == 0;
  const bool has_valid_alignment = alignment == 0 || std::has_single_bit(alignment);
  if (pointer == nullptr || !has_valid_size || !has_valid_alignment || flags != 0)
    return CUDA_ERROR_INVALID_VALUE;
  void* const address = reserve_addresses(size, std::max(alignment, cuda::kAllocationGranularity),
                                          cast_to<void*>(preferred_address));
  if (address == nullptr) return CUDA_ERROR_OUT_OF_MEMORY;
  const CUresult status = send_request(cuda::ReserveAddresses{{to_integer(address), size}});
  if (status != CUDA_SUCCESS) munmap(address, size);
  return set_result(pointer, address, status);
}

CUresult cuMemAddressFree(CUdeviceptr pointer, std::size_t size) {
  const CUresult status = send_request(cuda::FreeAddresses{{pointer, size}});
  if (status == CUDA_SUCCESS) munmap(cast_to<void*>(pointer), size);
  return status;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, std::size_t size,
                     const CUmemAllocationProp* params, unsigned long long flags) {
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  if (const CUresult status = check_properties(params)) return status;
  if (const CUresult status = check_handle_types(params->requestedHandleTypes)) return status;
  const cuda::AllocationProperties properties{.location_type = params->location.type,
                                              .location_id = params->location.id,
                                              .handle_types = params->requestedHandleTypes,
                                              .is_rdma_capable = params->allocFlags.gpuDirectRDMACapable};
  return send_for_result(handle, cuda::CreateAllocation{size, properties},
                         &cuda::CreateAllocation::allocation);
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return send_request(cuda::ReleaseAllocation{handle});
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* address) {
  return send_for_result(handle, cuda::RetainAllocation{to_integer(address)},
                         &cuda::RetainAllocation::allocation);
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp* result,
                                                CUmemGenericAllocationHandle handle) {
  cuda::DescribeAllocation allocation{handle};
  const CUresult status = send_request(allocation);
  const cuda::AllocationProperties& stored = allocation.properties;
  CUmemAllocationProp properties{CU_MEM_ALLOCATION_TYPE_PINNED,
                                 static_cast<CUmemAllocationHandleType>(stored.handle_types),
                                 {static_cast<CUmemLocationType>(stored.location_type), stored.location_id}};
  properties.allocFlags.gpuDirectRDMACapable = static_cast<unsigned char>(stored.is_rdma_capable);
  return set_result(result, properties, status);
}

CUresult cuMemExportToShareableHandle(void* shareable, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags) {
  if (const CUresult status = check_handle_types(type)) return status;
  if (shareable == nullptr || type == CU_MEM_HANDLE_TYPE_NONE || flags != 0) return CUDA_ERROR_INVALID_VALUE;
  return send_request(cuda::ExportAllocation{handle}, static_cast<int*>(shareable));
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* shareable,
                                        CUmemAllocationHandleType type) {
  if (const CUresult status = check_handle_types(type)) return status;
  // An exported file descriptor is a pipe, which the simulator knows by its inode.
  struct stat file {};
  if (fstat(static_cast<int>(to_integer(shareable)), &file) != 0 || !S_ISFIFO(file.st_mode))
    return CUDA_ERROR_INVALID_VALUE;
  return send_for_result(handle, cuda::ImportAllocation{file.st_ino}, &cuda::ImportAllocation::allocation);
}

CUresult cuMemMap(CUdeviceptr pointer, std::size_t size, std::size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags) {
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  if (offset != 0) return CUDA_ERROR_NOT_SUPPORTED;
  int file = -1;
  CUresult status = send_request(cuda::MapAllocation{{pointer, size}, handle}, &file);
  // Only host memory comes with a file to map.
  if (file < 0) return status;
  status = map_and_close(cast_to<void*>(pointer), size, file);
  if (status != CUDA_SUCCESS) send_request(cuda::UnmapRange{{pointer, size}});
  return status;
}

CUresult cuMemUnmap(CUdeviceptr pointer, std::size_t size) {
  if (const CUresult status = send_request(cuda::UnmapRange{{pointer, size}})) return status;
  // The addresses stay reserved, and a host access to them faults again.
  const void* const reserved = mmap(cast_to<void*>(pointer), size, PROT_NONE,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
  return reserved != MAP_FAILED ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM;
}

CUresult cuMemSetAccess(CUdeviceptr pointer, std::size_t size, const CUmemAccessDesc* descriptions,
                        std::size_t count) {
  return for_each_device(descriptions, count, [&](std::uint32_t device, std::uint32_t access_flags) {
    return send_request(cuda::SetAccess{{pointer, size}, device, access_flags});
  });
}

CUresult cuMemGetAccess(unsigned long long* flags, const CUmemLocation* location, CUdeviceptr address) {
  if (location == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (const CUresult status = check_location(*location)) return status;
  if (location->type == CU_MEM_LOCATION_TYPE_DEVICE)
    return send_for_result(flags, cuda::GetAccess{address, static_cast<std::uint32_t>(location->id)},
                           &cuda::GetAccess::access_flags);
  cuda::DescribePointer pointer{address};
  const CUresult status = send_request(pointer);
  const bool is_mapped_on_host = pointer.mapping.size > 0 && pointer.is_on_gpu == 0;
  return set_result(
      flags, is_mapped_on_host ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE : CU_MEM_ACCESS_FLAGS_PROT_NONE, status);
}

// The virtual GPU's attributes say that it has no multicast. These two fail as they do on such a GPU, so they
// are not reported as unimplemented.
CUresult cuMulticastGetGranularity(std::size_t* /*granularity*/, const CUmulticastObjectProp* /*properties*/,
                                   CUmulticastGranularity_flags /*option*/) {
  return CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuMulticastCreate(CUmemGenericAllocationHandle* /*handle*/,
                           const CUmulticastObjectProp* /*properties*/) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* params) {
  if (params == nullptr || params->allocType != CU_MEM_ALLOCATION_TYPE_PINNED)
    return CUDA_ERROR_INVALID_VALUE;
  if (const CUresult status = check_location(params->location)) return status;
  if (const CUresult status = check_handle_types(params->handleTypes)) return status;
  if (params->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
    return report_unimplemented("cuMemPoolCreate for host memory");
  return send_for_result(pool,
                         cuda::CreatePool{static_cast<std::uint32_t>(params->location.id), params->maxSize},
                         &cuda::CreatePool::pool);
}
CUresult cuMemPoolDestroy(CUmemoryPool pool) { return send_request(cuda::DestroyPool{to_integer(pool)}); }
CUresult cuMemPoolTrimTo(CUmemoryPool pool, std::size_t bytes_to_keep) {
  return send_request(cuda::TrimPool{to_integer(pool), bytes_to_keep});
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice device) {
  return get_device_pool(pool, device, &cuda::GetDevicePools::default_pool);
}
CUresult cuDeviceGetMemPool(CUmemoryPool* pool, CUdevice device) {
  return get_device_pool(pool, device, &cuda::GetDevicePools::current_pool);
}
CUresult cuDeviceSetMemPool(CUdevice device, CUmemoryPool pool) {
  return send_request(cuda::SetDevicePool{ordinal_of(device), to_integer(pool)});
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  if (value == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const std::uint64_t number =
      has_int_value(attribute) ? *static_cast<unsigned*>(value) : *static_cast<cuuint64_t*>(value);
  return send_request(cuda::GetOrSetPoolAttribute{
      .pool = to_integer(pool), .attribute = attribute, .should_set = 1, .value = number});
}
CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  const cuda::GetOrSetPoolAttribute request{to_integer(pool), attribute};
  return has_int_value(attribute)
             ? send_for_result(static_cast<int*>(value), request, &cuda::GetOrSetPoolAttribute::value)
             : send_for_result(static_cast<cuuint64_t*>(value), request, &cuda::GetOrSetPoolAttribute::value);
}

CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc* descriptions, std::size_t count) {
  return for_each_device(descriptions, count, [&](std::uint32_t device, std::uint32_t access_flags) {
    return send_request(cuda::SetPoolAccess{to_integer(pool), device, access_flags});
  });
}

CUresult cuMemAllocAsync(CUdeviceptr* pointer, std::size_t size, CUstream stream) {
  return send_for_result(pointer, cuda::AllocateInStream{.stream = stream_handle(stream), .size = size},
                         &cuda::AllocateInStream::address);
}
CUresult cuMemAllocFromPoolAsync(CUdeviceptr* pointer, std::size_t size, CUmemoryPool pool, CUstream stream) {
  if (pool == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return send_for_result(pointer, cuda::AllocateInStream{stream_handle(stream), to_integer(pool), size},
                         &cuda::AllocateInStream::address);
}
CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream stream) {
  return pointer != 0 ? send_request(cuda::FreeInStream{stream_handle(stream), pointer}) : CUDA_SUCCESS;
}
}
