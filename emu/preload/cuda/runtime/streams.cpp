// Streams, events and host functions.
#include "emu/preload/cuda/runtime/runtime.hpp"

using namespace verbatim::preload::runtime;

extern "C" {

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return forward(cuStreamCreate, stream, cudaStreamDefault);
}
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return forward(cuStreamCreate, stream, flags);
}
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
  return forward(cuStreamCreateWithPriority, stream, flags, priority);
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return forward(cuStreamDestroy_v2, stream); }
cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  return forward(cuStreamGetPriority, stream, priority);
}
cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned* flags) {
  return forward(cuStreamGetFlags, stream, flags);
}
cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  return forward(cuStreamGetId, stream, id);
}
#if CUDART_VERSION >= 12080
cudaError_t cudaStreamGetDevice(cudaStream_t stream, int* device) {
  return forward(cuStreamGetDevice, stream, device);
}
#endif
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return forward(cuStreamSynchronize, stream); }
cudaError_t cudaStreamQuery(cudaStream_t stream) { return forward(cuStreamQuery, stream); }
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return forward(cuStreamWaitEvent, stream, event, flags);
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return forward(cuLaunchHostFunc, stream, function, data);
}
cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t function, void* data,
                                  unsigned flags) {
  return forward(cuStreamAddCallback, stream, function, data, flags);
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return forward(cuEventCreate, event, cudaEventDefault); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return forward(cuEventCreate, event, flags);
}
cudaError_t cudaEventDestroy(cudaEvent_t event) { return forward_alone(cuEventDestroy_v2, event); }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return forward(cuEventRecord, event, stream);
}
cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  return forward(cuEventRecordWithFlags, event, stream, flags);
}
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return forward_alone(cuEventSynchronize, event); }
cudaError_t cudaEventQuery(cudaEvent_t event) { return forward_alone(cuEventQuery, event); }
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return forward_alone(cuEventElapsedTime, milliseconds, start, end);
}
}
