// A kernel whose lanes never diverge: integer and float arithmetic, with a load and a store in each turn.
#include <cstdint>
#include <vector>

#include "tests/programs/cuda/gpu_array.cuh"

__global__ void stir(std::uint32_t* words, float* sums, int turns) {
  const unsigned own = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = 0;
  for (int turn = 0; turn < turns; ++turn) {
    std::uint32_t word = words[own] + turn;
    word ^= word << 13;
    word ^= word >> 17;
    word ^= word << 5;
    words[own] = word;
    sums[own] = sum = sum * 0.5F + static_cast<float>(word & 0xff);
  }
}

int main() {
  constexpr std::size_t kThreads = 8192;
  const verbatim::test::GpuArray<std::uint32_t> words{std::vector<std::uint32_t>(kThreads)};
  const verbatim::test::GpuArray<float> sums{std::vector<float>(kThreads)};
  stir<<<kThreads / 256, 256>>>(words.get(), sums.get(), 3000);
  CHECK(cudaGetLastError() == cudaSuccess && cudaDeviceSynchronize() == cudaSuccess);
}
