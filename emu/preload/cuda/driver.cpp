// The CUDA driver API. Device 0's primary context is current until another is set.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <string>

#include "emu/preload/cuda/driver.hpp"

using namespace verbatim::preload;
using namespace verbatim::preload::driver;
using verbatim::protocol::MemoryType;

namespace {

// The newest version of a function, which is the one that this toolkit's header declares.
void* find_function(const std::string& name) {
  void* const self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  void* found = nullptr;
  for (const char* version : {"", "_v2", "_v3", "_v4"}) {
    if (void* function = dlsym(self, (name + version).c_str())) found = function;
  }
  dlclose(self);
  return found;
}

}  // namespace

// For the generated stand-ins of all other functions.
extern "C" int verbatim_refuse(const char* name) { return verbatim_unsupported(name); }

// Only NVIDIA's own libraries call this. Its tables are private, and are not imitated.
CUresult cuGetExportTable(const void** /*table*/, const CUuuid* /*id*/) {
  return finish(call(request(Call::kStaticRuntime)).status);
}

CUresult cuInit(unsigned /*flags*/) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* version) { return give(version, CUDA_VERSION); }
CUresult cuGetErrorName(CUresult error, const char** name) { return give(name, text_of(error).driver_name); }
CUresult cuGetErrorString(CUresult error, const char** text) {
  return give(text, text_of(error).description);
}

// Every documented function is found, if only to refuse when it is called.
CUresult cuGetProcAddress(const char* name, void** function, int /*version*/, cuuint64_t /*flags*/,
                          CUdriverProcAddressQueryResult* result) {
  if (name == nullptr || function == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *function = find_function(name);
  if (result != nullptr)
    *result = *function != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  return *function != nullptr ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuDeviceGetCount(int* count) { return finish(count_devices(count)); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return give(device, ordinal, check_device(ordinal)); }
CUresult cuDeviceGetByPCIBusId(CUdevice* device, const char* id) {
  return finish(find_pci_bus_id(device, id));
}
CUresult cuDeviceGetPCIBusId(char* text, int size, CUdevice device) {
  return finish(write_pci_bus_id(text, size, device));
}
CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
  return finish(can_access_peer(can, device, peer));
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return finish(device_attribute(value, attribute, device));
}

CUresult cuDeviceTotalMem(std::size_t* bytes, CUdevice device) {
  const Properties gpu = properties(device);
  return give(bytes, gpu.memory, gpu.status);
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  const Properties gpu = properties(device);
  return give(uuid, uuid_of(gpu), gpu.status);
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  if (name == nullptr || size <= 0) return CUDA_ERROR_INVALID_VALUE;
  const Properties gpu = properties(device);
  std::snprintf(name, static_cast<std::size_t>(size), "%s", gpu.name.data());
  return finish(gpu.status);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return give(context, std::bit_cast<CUcontext>(primary_context(device)), check_device(device));
}
CUresult cuDevicePrimaryCtxRelease(CUdevice device) { return finish(check_device(device)); }
CUresult cuCtxGetCurrent(CUcontext* context) { return finish(create(context, Call::kGetContext)); }
CUresult cuCtxGetDevice(CUdevice* device) { return finish(current_device(device)); }
CUresult cuCtxSynchronize() { return forward(Call::kAwaitContext, 0); }
CUresult cuCtxSetCurrent(CUcontext context) {
  return forward(Call::kSetContext,
                 context != nullptr ? std::bit_cast<std::uint64_t>(context) : primary_context(0));
}

CUresult cuMemAlloc(CUdeviceptr* pointer, std::size_t size) {
  return size == 0 ? CUDA_ERROR_INVALID_VALUE : finish(create(pointer, Call::kAllocate, size));
}
CUresult cuMemFree(CUdeviceptr pointer) { return forward(Call::kFree, pointer); }
CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, std::size_t size) {
  return forward(Call::kCopy, 0, to, from, size, true);
}
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, std::size_t size) {
  return forward(Call::kCopy, 0, to, from, size, true);
}
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, std::size_t size) {
  return forward(Call::kCopy, 0, to, from, size, true);
}
CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, std::size_t size) {
  return forward(Call::kFill, 0, to, value, size);
}

// The one attribute that can be set asks for what always holds here: a copy has landed when it has completed.
CUresult cuPointerSetAttribute(const void* value, CUpointer_attribute attribute, CUdeviceptr pointer) {
  const bool on_gpu =
      static_cast<MemoryType>(cuda_call(Call::kClassify, pointer).values[0]) == MemoryType::kDevice;
  return value != nullptr && attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS && on_gpu
             ? CUDA_SUCCESS
             : CUDA_ERROR_INVALID_VALUE;
}

// That the range is GPU memory shows when it is registered.
CUresult cuMemGetHandleForAddressRange(void* handle, CUdeviceptr pointer, std::size_t size,
                                       CUmemRangeHandleType type, unsigned long long /*flags*/) {
  constexpr std::size_t kPage = 4096;
  if (properties().dma_buf == 0) return CUDA_ERROR_NOT_SUPPORTED;
  if (handle == nullptr || type != CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD || size == 0 ||
      (pointer | size) % kPage != 0)
    return CUDA_ERROR_INVALID_VALUE;
  const verbatim::protocol::DmaBuf range{verbatim::protocol::DmaBuf::kMark, pointer, size};
  const int file = memfd_create("verbatim-dma-buf", MFD_CLOEXEC);
  if (write(file, &range, sizeof range) == sizeof range) return give(static_cast<int*>(handle), file);
  close(file);
  return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int priority) {
  return finish(create(stream, Call::kCreateStream, 0, (flags & CU_STREAM_NON_BLOCKING) == 0, priority));
}
CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return cuStreamCreateWithPriority(stream, flags, 0);
}
CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  return finish(priority_range(least, greatest));
}
CUresult cuStreamGetPriority(CUstream stream, int* priority) {
  return finish(stream_priority(stream, priority));
}
CUresult cuStreamDestroy(CUstream stream) { return forward(Call::kDestroyStream, stream); }
CUresult cuStreamSynchronize(CUstream stream) { return forward(Call::kAwaitStream, stream, false); }
CUresult cuStreamQuery(CUstream stream) { return forward(Call::kAwaitStream, stream, true); }
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  return forward(Call::kStreamWaitEvent, stream, event);
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return finish(create(event, Call::kCreateEvent, (flags & CU_EVENT_DISABLE_TIMING) == 0));
}
CUresult cuEventDestroy(CUevent event) { return forward(Call::kDestroyEvent, event); }
CUresult cuEventRecord(CUevent event, CUstream stream) { return forward(Call::kRecordEvent, stream, event); }
CUresult cuEventSynchronize(CUevent event) { return forward(Call::kAwaitEvent, event, false); }
CUresult cuEventQuery(CUevent event) { return forward(Call::kAwaitEvent, event, true); }
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return finish(elapsed_time(milliseconds, start, end));
}
