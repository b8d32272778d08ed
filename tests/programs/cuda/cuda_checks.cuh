// What the cases of the CUDA API share.
#pragma once

#include <cuda.h>

#include "tests/programs/cuda/gpu_array.cuh"

// Both APIs say 0 for success.
#define SUCCEEDS(call) CHECK(static_cast<int>(call) == 0)

namespace verbatim::test {

template <class T>
T* pointer_to(CUdeviceptr address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

inline CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

inline int word_at(const void* pointer) {
  int value = -1;
  SUCCEEDS(cudaMemcpy(&value, pointer, sizeof value, cudaMemcpyDefault));
  return value;
}

inline cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  SUCCEEDS(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

}  // namespace verbatim::test
