// Measures the speed of the PTX interpreter on a kernel whose lanes never diverge. Each iteration has integer
// and floating-point arithmetic, one load and two stores. docs/performance.md has the command and the result.
#include <cstdint>
#include <vector>

#include "tests/programs/cuda/gpu_array.cuh"

__global__ void xorshift_and_sum(std::uint32_t* words, float* sums, int iterations) {
  const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = 0;
  for (int iteration = 0; iteration < iterations; ++iteration) {
    std::uint32_t word = words[thread] + iteration;
    word ^= word << 13;
    word ^= word >> 17;
    word ^= word << 5;
    words[thread] = word;
    sum = sum * 0.5F + static_cast<float>(word & 0xff);
    sums[thread] = sum;
  }
}

int main() {
  constexpr std::size_t kThreads = 8192;
  constexpr std::size_t kThreadsPerBlock = 256;
  constexpr int kIterations = 3000;
  const verbatim::test::GpuArray<std::uint32_t> words{std::vector<std::uint32_t>(kThreads)};
  const verbatim::test::GpuArray<float> sums{std::vector<float>(kThreads)};
  xorshift_and_sum<<<kThreads / kThreadsPerBlock, kThreadsPerBlock>>>(words.get(), sums.get(), kIterations);
  CHECK(cudaGetLastError() == cudaSuccess);
  CHECK(cudaDeviceSynchronize() == cudaSuccess);
}
