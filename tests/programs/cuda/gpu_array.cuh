// An array in GPU memory that frees itself, for the CUDA test programs and benchmarks.
#pragma once

#include <cuda_runtime_api.h>

#include <vector>

#include "tests/programs/cases.hpp"

namespace verbatim::test {

template <class T>
class GpuArray {
 public:
  explicit GpuArray(const std::vector<T>& values) : size_(values.size()) {
    CHECK(cudaMalloc(&data_, size_ * sizeof(T)) == cudaSuccess);
    CHECK(cudaMemcpy(data_, values.data(), size_ * sizeof(T), cudaMemcpyHostToDevice) == cudaSuccess);
  }
  // The elements start as zeros.
  explicit GpuArray(std::size_t size) : GpuArray(std::vector<T>(size)) {}
  GpuArray(const GpuArray&) = delete;
  GpuArray& operator=(const GpuArray&) = delete;
  ~GpuArray() { cudaFree(data_); }

  T* get() const { return static_cast<T*>(data_); }
  // Waits for the work in the default stream and copies the array to the host. It also checks that no earlier
  // launch has failed.
  std::vector<T> read() const {
    std::vector<T> values(size_);
    CHECK(cudaGetLastError() == cudaSuccess);
    CHECK(cudaMemcpy(values.data(), data_, size_ * sizeof(T), cudaMemcpyDeviceToHost) == cudaSuccess);
    return values;
  }

 private:
  std::size_t size_;
  void* data_ = nullptr;
};

}  // namespace verbatim::test
