// Helpers that the test programs for the CUDA API share.
#pragma once

#include <cuda.h>

#include "tests/programs/cuda/gpu_array.cuh"

// Checks a call of the runtime API or of the driver API. Both use 0 for success.
#define CHECK_CUDA(call) CHECK(static_cast<int>(call) == 0)

namespace verbatim::test {

template <class T>
T* pointer_to(CUdeviceptr address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

inline CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

// Reads an int from host or GPU memory.
inline int read_int(const void* pointer) {
  int value = -1;
  CHECK_CUDA(cudaMemcpy(&value, pointer, sizeof value, cudaMemcpyDefault));
  return value;
}

// The stream does not synchronize with the default stream.
inline cudaStream_t create_non_blocking_stream() {
  cudaStream_t stream = nullptr;
  CHECK_CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

}  // namespace verbatim::test
