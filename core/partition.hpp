// Reserves some of a GPU's multiprocessors for communication kernels, so that those kernels never wait behind
// compute kernels. This uses CUDA's green contexts, and so needs CUDA 12.5 or later.
#pragma once

#include <cstdint>
#include <memory>

struct CUstream_st;

namespace gdaki {

// Splits the multiprocessors of the current GPU into two parts, each with its own stream. Neither stream
// synchronizes with the default stream.
class Partition {
 public:
  // Reserves at least `multiprocessors` for communication. The GPU rounds up, on Hopper to a multiple of 8.
  explicit Partition(std::uint32_t multiprocessors);

  // A cudaStream_t whose kernels run on the reserved multiprocessors.
  CUstream_st* communication() const { return communication_.get(); }
  // A cudaStream_t whose kernels run on the other multiprocessors.
  CUstream_st* compute() const { return compute_.get(); }
  // The number of multiprocessors that were reserved.
  std::uint32_t reserved() const { return reserved_; }

 private:
  std::shared_ptr<CUstream_st> communication_;
  std::shared_ptr<CUstream_st> compute_;
  std::uint32_t reserved_ = 0;
};

}  // namespace gdaki
