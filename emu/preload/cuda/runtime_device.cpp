// The CUDA runtime: errors, devices, streams and events.
#include <algorithm>
#include <utility>

#include "emu/preload/cuda/runtime.hpp"

using namespace verbatim::preload;

namespace {

thread_local cudaError_t last_error = cudaSuccess;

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
cudaError_t cudaGetDeviceCount(int* count) { return finish(count_devices(count)); }
cudaError_t cudaGetDevice(int* device) { return finish(current_device(device)); }
cudaError_t cudaSetDevice(int device) { return forward(Call::kSetContext, primary_context(device)); }
cudaError_t cudaInitDevice(int device, unsigned /*device_flags*/, unsigned /*flags*/) {
  return finish(check_device(device));
}
cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  return finish(can_access_peer(can, device, peer));
}
cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned /*flags*/) {
  return forward(Call::kSetPeerAccess, peer, true);
}
cudaError_t cudaDeviceDisablePeerAccess(int peer) { return forward(Call::kSetPeerAccess, peer, false); }
// The flags choose how a host thread waits, which takes no simulated time.
cudaError_t cudaSetDeviceFlags(unsigned /*flags*/) { return cudaSuccess; }
cudaError_t cudaDeviceSynchronize() { return forward(Call::kAwaitDevice); }
cudaError_t cudaDeviceReset() { return forward(Call::kResetDevice); }

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return finish(device_attribute(value, attribute, device));
}

cudaError_t cudaDeviceGetByPCIBusId(int* device, const char* id) {
  return finish(find_pci_bus_id(device, id));
}

cudaError_t cudaDeviceGetPCIBusId(char* text, int size, int device) {
  return finish(write_pci_bus_id(text, size, device));
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* result, int device) {
  const Properties gpu = properties(device);
  if (result == nullptr || gpu.status != cudaSuccess)
    return finish(result == nullptr ? cudaErrorInvalidValue : gpu.status);
  const auto attribute = [&](cudaDeviceAttr name) { return attribute_of(gpu, name); };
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
  result->uuid = uuid_of(gpu);
  result->cooperativeLaunch = attribute(cudaDevAttrCooperativeLaunch);
  result->gpuDirectRDMAWritesOrdering = attribute(cudaDevAttrGPUDirectRDMAWritesOrdering);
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
  return finish(create(stream, Call::kCreateStream, 0, (flags & cudaStreamNonBlocking) == 0, priority));
}
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return cudaStreamCreateWithPriority(stream, flags, 0);
}
cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return cudaStreamCreateWithFlags(stream, cudaStreamDefault);
}
cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  return finish(stream_priority(stream, priority));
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
