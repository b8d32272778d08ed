#pragma once

#include <cstdint>
#include <memory>

struct CUstream_st;

namespace gdaki {

// Splits the current GPU's multiprocessors in two, so that communication kernels never wait for room behind
// computing ones. It needs green contexts, and so CUDA 12.5 or later.
class Partition {
 public:
  // At least so many go to communication: the GPU rounds up, on Hopper to a multiple of 8.
  explicit Partition(std::uint32_t multiprocessors);

  // A cudaStream_t for each part. Neither waits for the default stream.
  CUstream_st* communication() const { return communication_.get(); }
  CUstream_st* compute() const { return compute_.get(); }
  std::uint32_t reserved() const { return reserved_; }

 private:
  std::shared_ptr<CUstream_st> communication_;
  std::shared_ptr<CUstream_st> compute_;
  std::uint32_t reserved_ = 0;
};

}  // namespace gdaki
