// The runtime API's streams, events and host functions.
#include "emu/preload/cuda/runtime/runtime.hpp"

using namespace verbatim::preload::runtime;

extern "C" {

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return call_driver(cuStreamCreate, stream, cudaStreamDefault);
}
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return call_driver(cuStreamCreate, stream, flags);
}
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
  return call_driver(cuStreamCreateWithPriority, stream, flags, priority);
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return call_driver(cuStreamDestroy_v2, stream); }
cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  return call_driver(cuStreamGetPriority, stream, priority);
}
cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned* flags) {
  return call_driver(cuStreamGetFlags, stream, flags);
}
cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  return call_driver(cuStreamGetId, stream, id);
}
#if CUDART_VERSION >= 12080
cudaError_t cudaStreamGetDevice(cudaStream_t stream, int* device) {
  return call_driver(cuStreamGetDevice, stream, device);
}
#endif
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return call_driver(cuStreamSynchronize, stream); }
cudaError_t cudaStreamQuery(cudaStream_t stream) { return call_driver(cuStreamQuery, stream); }
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return call_driver(cuStreamWaitEvent, stream, event, flags);
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return call_driver(cuLaunchHostFunc, stream, function, data);
}
cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t function, void* data,
                                  unsigned flags) {
  return call_driver(cuStreamAddCallback, stream, function, data, flags);
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return call_driver(cuEventCreate, event, cudaEventDefault);
}
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return call_driver(cuEventCreate, event, flags);
}
cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return call_driver_without_context(cuEventDestroy_v2, event);
}
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return call_driver(cuEventRecord, event, stream);
}
cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  return call_driver(cuEventRecordWithFlags, event, stream, flags);
}
cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return call_driver_without_context(cuEventSynchronize, event);
}
cudaError_t cudaEventQuery(cudaEvent_t event) { return call_driver_without_context(cuEventQuery, event); }
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return call_driver_without_context(cuEventElapsedTime, milliseconds, start, end);
}
}
