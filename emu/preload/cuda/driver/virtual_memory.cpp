// Virtual memory management, and pools.
#include <sys/mman.h>
#include <sys/stat.h>

#include "emu/preload/cuda/driver/driver.hpp"

using namespace verbatim::preload;
using namespace verbatim::preload::driver;

namespace {

// Fabric handles need an IMEX channel. Without one NVIDIA's driver refuses them too, and libraries fall back.
CUresult check_handle_types(unsigned types) {
  return (types & ~unsigned{CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR}) == 0 ? CUDA_SUCCESS
                                                                            : CUDA_ERROR_NOT_SUPPORTED;
}

CUresult check_location(const CUmemLocation& location) {
  if (location.type == CU_MEM_LOCATION_TYPE_DEVICE) return check_device(location.id);
  const bool on_host = location.type == CU_MEM_LOCATION_TYPE_HOST ||
                       (location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA && location.id == 0);
  return on_host ? check_device(0) : CUDA_ERROR_INVALID_VALUE;
}

CUresult check_properties(const CUmemAllocationProp* properties) {
  if (properties == nullptr || properties->type != CU_MEM_ALLOCATION_TYPE_PINNED)
    return CUDA_ERROR_INVALID_VALUE;
  return check_location(properties->location);
}

// The host may always use the memory that it has mapped.
template <class Grant>
CUresult for_each_device(const CUmemAccessDesc* descriptions, std::size_t count, Grant grant) {
  if (descriptions == nullptr || count == 0) return CUDA_ERROR_INVALID_VALUE;
  for (const CUmemAccessDesc& each : std::span(descriptions, count)) {
    CUresult status = check_location(each.location);
    if (status == CUDA_SUCCESS && each.location.type == CU_MEM_LOCATION_TYPE_DEVICE)
      status = grant(static_cast<std::uint32_t>(each.location.id), each.flags);
    if (status != CUDA_SUCCESS) return status;
  }
  return CUDA_SUCCESS;
}

bool is_int(CUmemPool_attribute attribute) { return attribute < CU_MEMPOOL_ATTR_RELEASE_THRESHOLD; }

CUresult fetch_pool(CUmemoryPool* pool, CUdevice device, Handle cuda::GetDevicePools::*which) {
  return fetch(pool, cuda::GetDevicePools{static_cast<std::uint32_t>(device)}, which);
}

}  // namespace

extern "C" {

CUresult cuMemGetAllocationGranularity(std::size_t* granularity, const CUmemAllocationProp* properties,
                                       CUmemAllocationGranularity_flags /*option*/) {
  return give(granularity, cuda::kGranularity,
              properties != nullptr ? check_location(properties->location) : CUDA_ERROR_INVALID_VALUE);
}

CUresult cuMemAddressReserve(CUdeviceptr* pointer, std::size_t size, std::size_t alignment, CUdeviceptr wish,
                             unsigned long long flags) {
  if (pointer == nullptr || size == 0 || size % cuda::kGranularity != 0 ||
      (alignment & (alignment - 1)) != 0 || flags != 0)
    return CUDA_ERROR_INVALID_VALUE;
  void* const address = reserve_addresses(size, std::max(alignment, cuda::kGranularity), as<void*>(wish));
  if (address == nullptr) return CUDA_ERROR_OUT_OF_MEMORY;
  const CUresult status = send(cuda::Reserve{{word(address), size}});
  if (status != CUDA_SUCCESS) munmap(address, size);
  return give(pointer, address, status);
}

CUresult cuMemAddressFree(CUdeviceptr pointer, std::size_t size) {
  const CUresult status = send(cuda::Unreserve{{pointer, size}});
  if (status == CUDA_SUCCESS) munmap(as<void*>(pointer), size);
  return status;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, std::size_t size,
                     const CUmemAllocationProp* wanted, unsigned long long flags) {
  if (const CUresult status = flags == 0 ? check_properties(wanted) : CUDA_ERROR_INVALID_VALUE) return status;
  if (const CUresult status = check_handle_types(wanted->requestedHandleTypes)) return status;
  const cuda::AllocationProperties properties{wanted->location.type, wanted->location.id,
                                              wanted->requestedHandleTypes,
                                              wanted->allocFlags.gpuDirectRDMACapable};
  return fetch(handle, cuda::CreateAllocation{size, properties}, &cuda::CreateAllocation::allocation);
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) { return send(cuda::ReleaseAllocation{handle}); }

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* address) {
  return fetch(handle, cuda::RetainAllocation{word(address)}, &cuda::RetainAllocation::allocation);
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp* result,
                                                CUmemGenericAllocationHandle handle) {
  cuda::DescribeAllocation allocation{handle};
  const CUresult status = send(allocation);
  const cuda::AllocationProperties& known = allocation.properties;
  CUmemAllocationProp properties{CU_MEM_ALLOCATION_TYPE_PINNED,
                                 static_cast<CUmemAllocationHandleType>(known.handle_types),
                                 {static_cast<CUmemLocationType>(known.location_type), known.location}};
  properties.allocFlags.gpuDirectRDMACapable = static_cast<unsigned char>(known.rdma_capable);
  return give(result, properties, status);
}

CUresult cuMemExportToShareableHandle(void* shareable, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags) {
  if (const CUresult status = check_handle_types(type)) return status;
  if (shareable == nullptr || type == CU_MEM_HANDLE_TYPE_NONE || flags != 0) return CUDA_ERROR_INVALID_VALUE;
  return send(cuda::ExportAllocation{handle}, static_cast<int*>(shareable));
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* shareable,
                                        CUmemAllocationHandleType type) {
  if (const CUresult status = check_handle_types(type)) return status;
  struct stat file {};
  if (fstat(static_cast<int>(word(shareable)), &file) != 0 || !S_ISFIFO(file.st_mode))
    return CUDA_ERROR_INVALID_VALUE;
  return fetch(handle, cuda::ImportAllocation{file.st_ino}, &cuda::ImportAllocation::allocation);
}

CUresult cuMemMap(CUdeviceptr pointer, std::size_t size, std::size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags) {
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  if (offset != 0) return CUDA_ERROR_NOT_SUPPORTED;
  int file = -1;
  CUresult status = send(cuda::Map{{pointer, size}, handle}, &file);
  if (file < 0) return status;
  status = map_file(as<void*>(pointer), size, file);
  if (status != CUDA_SUCCESS) send(cuda::Unmap{{pointer, size}});
  return status;
}

CUresult cuMemUnmap(CUdeviceptr pointer, std::size_t size) {
  if (const CUresult status = send(cuda::Unmap{{pointer, size}})) return status;
  const void* const reserved = mmap(as<void*>(pointer), size, PROT_NONE,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
  return reserved != MAP_FAILED ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM;
}

CUresult cuMemSetAccess(CUdeviceptr pointer, std::size_t size, const CUmemAccessDesc* descriptions,
                        std::size_t count) {
  return for_each_device(descriptions, count, [&](std::uint32_t device, std::uint32_t access) {
    return send(cuda::SetAccess{{pointer, size}, device, access});
  });
}

CUresult cuMemGetAccess(unsigned long long* flags, const CUmemLocation* location, CUdeviceptr address) {
  if (const CUresult status = location != nullptr ? check_location(*location) : CUDA_ERROR_INVALID_VALUE)
    return status;
  if (location->type == CU_MEM_LOCATION_TYPE_DEVICE)
    return fetch(flags, cuda::GetAccess{address, static_cast<std::uint32_t>(location->id)},
                 &cuda::GetAccess::access);
  cuda::DescribePointer pointer{address};
  const CUresult status = send(pointer);
  const bool mapped_here = pointer.mapping.size > 0 && pointer.on_gpu == 0;
  return give(flags, mapped_here ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE : CU_MEM_ACCESS_FLAGS_PROT_NONE,
              status);
}

// The GPU says that it has no multicast, and a GPU without it answers so.
CUresult cuMulticastGetGranularity(std::size_t* /*granularity*/, const CUmulticastObjectProp* /*properties*/,
                                   CUmulticastGranularity_flags /*option*/) {
  return CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuMulticastCreate(CUmemGenericAllocationHandle* /*handle*/,
                           const CUmulticastObjectProp* /*properties*/) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* wanted) {
  if (wanted == nullptr || wanted->allocType != CU_MEM_ALLOCATION_TYPE_PINNED)
    return CUDA_ERROR_INVALID_VALUE;
  if (const CUresult status = check_location(wanted->location)) return status;
  if (const CUresult status = check_handle_types(wanted->handleTypes)) return status;
  if (wanted->location.type != CU_MEM_LOCATION_TYPE_DEVICE) return refuse("cuMemPoolCreate for host memory");
  return fetch(pool, cuda::CreatePool{static_cast<std::uint32_t>(wanted->location.id), wanted->maxSize},
               &cuda::CreatePool::pool);
}
CUresult cuMemPoolDestroy(CUmemoryPool pool) { return send(cuda::DestroyPool{word(pool)}); }
CUresult cuMemPoolTrimTo(CUmemoryPool pool, std::size_t keep) {
  return send(cuda::TrimPool{word(pool), keep});
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice device) {
  return fetch_pool(pool, device, &cuda::GetDevicePools::default_pool);
}
CUresult cuDeviceGetMemPool(CUmemoryPool* pool, CUdevice device) {
  return fetch_pool(pool, device, &cuda::GetDevicePools::current_pool);
}
CUresult cuDeviceSetMemPool(CUdevice device, CUmemoryPool pool) {
  return send(cuda::SetDevicePool{static_cast<std::uint32_t>(device), word(pool)});
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  if (value == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return send(cuda::AccessPoolAttribute{
      word(pool), attribute, 1,
      is_int(attribute) ? *static_cast<unsigned*>(value) : *static_cast<cuuint64_t*>(value)});
}
CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  const cuda::AccessPoolAttribute message{word(pool), attribute};
  return is_int(attribute)
             ? fetch(static_cast<int*>(value), message, &cuda::AccessPoolAttribute::value)
             : fetch(static_cast<cuuint64_t*>(value), message, &cuda::AccessPoolAttribute::value);
}

CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc* descriptions, std::size_t count) {
  return for_each_device(descriptions, count, [&](std::uint32_t device, std::uint32_t access) {
    return send(cuda::SetPoolAccess{word(pool), device, access});
  });
}

CUresult cuMemAllocAsync(CUdeviceptr* pointer, std::size_t size, CUstream stream) {
  return fetch(pointer, cuda::AllocateInStream{handle_of(stream), 0, size}, &cuda::AllocateInStream::address);
}
CUresult cuMemAllocFromPoolAsync(CUdeviceptr* pointer, std::size_t size, CUmemoryPool pool, CUstream stream) {
  if (pool == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return fetch(pointer, cuda::AllocateInStream{handle_of(stream), word(pool), size},
               &cuda::AllocateInStream::address);
}
CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream stream) {
  return pointer != 0 ? send(cuda::FreeInStream{handle_of(stream), pointer}) : CUDA_SUCCESS;
}
}
