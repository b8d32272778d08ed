// The CUDA runtime: errors, the device, streams and events.
#include <algorithm>
#include <utility>

#include "emu/preload/cuda/runtime.hpp"

using namespace verbatim::preload;

namespace {

thread_local cudaError_t last_error = cudaSuccess;

cudaError_t give(int* result, int value) {
  if (result == nullptr) return finish(cudaErrorInvalidValue);
  *result = value;
  return cudaSuccess;
}

}  // namespace

cudaError_t verbatim::preload::finish(int status) {
  const auto error = static_cast<cudaError_t>(status);
  if (error != cudaSuccess && error != cudaErrorNotReady) last_error = error;
  return error;
}

// For the generated stand-ins of all other functions.
extern "C" int verbatim_refuse(const char* name) { return finish(verbatim_unsupported(name)); }

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return last_error; }
const char* cudaGetErrorName(cudaError_t error) { return text_of(error).runtime_name; }
const char* cudaGetErrorString(cudaError_t error) { return text_of(error).description; }

cudaError_t cudaRuntimeGetVersion(int* version) { return give(version, CUDART_VERSION); }
cudaError_t cudaDriverGetVersion(int* version) { return give(version, CUDART_VERSION); }
cudaError_t cudaGetDeviceCount(int* count) { return give(count, 1); }
cudaError_t cudaGetDevice(int* device) { return give(device, 0); }
cudaError_t cudaSetDevice(int device) { return finish(device == 0 ? cudaSuccess : cudaErrorInvalidDevice); }
// The flags choose how a host thread waits, which takes no simulated time.
cudaError_t cudaSetDeviceFlags(unsigned /*flags*/) { return cudaSuccess; }
cudaError_t cudaDeviceSynchronize() { return forward(Call::kAwaitDevice); }
cudaError_t cudaDeviceReset() { return forward(Call::kResetDevice); }

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return finish(device == 0 ? device_attribute(value, attribute) : cudaErrorInvalidDevice);
}

cudaError_t cudaDeviceGetByPCIBusId(int* device, const char* id) {
  return is_our_pci_bus_id(id) ? give(device, 0) : finish(cudaErrorInvalidDevice);
}

cudaError_t cudaDeviceGetPCIBusId(char* text, int size, int device) {
  return finish(device == 0 ? write_pci_bus_id(text, size) : cudaErrorInvalidDevice);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* result, int device) {
  if (result == nullptr || device != 0)
    return finish(result == nullptr ? cudaErrorInvalidValue : cudaErrorInvalidDevice);
  const auto attribute = [](cudaDeviceAttr name) {
    int value = 0;
    device_attribute(&value, name);
    return value;
  };
  const verbatim::protocol::GpuProperties gpu = properties();
  *result = {};
  std::ranges::copy(gpu.name, result->name);
  result->totalGlobalMem = gpu.memory;
  result->major = gpu.compute_capability / 10;
  result->minor = gpu.compute_capability % 10;
  result->multiProcessorCount = gpu.multiprocessors;
  result->maxThreadsPerBlock = gpu.threads_per_block;
  result->maxThreadsPerMultiProcessor = gpu.threads_per_multiprocessor;
  result->sharedMemPerBlock = kDefaultSharedLimit;
  result->sharedMemPerBlockOptin = static_cast<std::size_t>(gpu.shared_per_block);
  result->sharedMemPerMultiprocessor = static_cast<std::size_t>(gpu.shared_per_multiprocessor);
  result->pciBusID = gpu.pci_bus;
  result->warpSize = attribute(cudaDevAttrWarpSize);
  result->regsPerBlock = attribute(cudaDevAttrMaxRegistersPerBlock);
  result->maxBlocksPerMultiProcessor = attribute(cudaDevAttrMaxBlocksPerMultiprocessor);
  for (int axis = 0; axis < 3; ++axis) {
    result->maxThreadsDim[axis] = attribute(static_cast<cudaDeviceAttr>(cudaDevAttrMaxBlockDimX + axis));
    result->maxGridSize[axis] = attribute(static_cast<cudaDeviceAttr>(cudaDevAttrMaxGridDimX + axis));
  }
  result->canMapHostMemory = result->concurrentKernels = result->unifiedAddressing = 1;
  result->streamPrioritiesSupported = result->hostRegisterSupported = result->gpuDirectRDMASupported = 1;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return finish(priority_range(least, greatest));
}
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
  return finish(create(stream, Call::kCreateStream, (flags & cudaStreamNonBlocking) == 0, priority));
}
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return cudaStreamCreateWithPriority(stream, flags, 0);
}
cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return cudaStreamCreateWithFlags(stream, cudaStreamDefault);
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return forward(Call::kDestroyStream, stream); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return forward(Call::kAwaitStream, stream, false); }
cudaError_t cudaStreamQuery(cudaStream_t stream) { return forward(Call::kAwaitStream, stream, true); }
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return forward(Call::kStreamWaitEvent, stream, event);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return finish(create(event, Call::kCreateEvent, (flags & cudaEventDisableTiming) == 0));
}
cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, cudaEventDefault); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return forward(Call::kDestroyEvent, event); }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return forward(Call::kRecordEvent, stream, event);
}
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return forward(Call::kAwaitEvent, event, false); }
cudaError_t cudaEventQuery(cudaEvent_t event) { return forward(Call::kAwaitEvent, event, true); }
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return finish(elapsed_time(milliseconds, start, end));
}
