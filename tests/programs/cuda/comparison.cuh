// Compares a kernel with host code. Each GPU thread gets two seeded random words, and appends its results to
// its own list. The host computes the same list for each thread, and the lists must be equal.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <random>

#include "tests/programs/cuda/gpu_array.cuh"

namespace verbatim::test {

using u64 = std::uint64_t;
inline constexpr unsigned kMaxResultsPerThread = 128;

struct ThreadInput {
  u64 a;
  u64 b;
};

// One thread's list of results.
struct Results {
  u64* next;

  template <class T>
  __host__ __device__ void add(T value) {
    *next++ = static_cast<u64>(+value);
  }
};

__device__ inline std::size_t thread_in_grid() { return blockIdx.x * blockDim.x + threadIdx.x; }

__host__ __device__ inline Results results_of_thread(u64* all_results, std::size_t thread) {
  return {all_results + thread * kMaxResultsPerThread};
}

// A quarter of the words are edge cases, a quarter have a random width, and the rest are uniformly random.
inline u64 draw_input_word(std::mt19937_64& random) {
  constexpr std::array<u64, 8> kEdgeCases{0,          1,          ~u64{0}, u64{1} << 63, ~u64{0} >> 1,
                                          0x80000000, 0x7fffffff, 0x8000};
  const u64 kind = random() % 4;
  if (kind == 0) return kEdgeCases.at(random() % kEdgeCases.size());
  const u64 word = random();
  return kind == 1 ? word >> (random() % 64) : word;
}

using ComparedKernel = void (*)(const ThreadInput* inputs, u64* all_results);
// Computes the results of one thread. It gets all the inputs, because a thread may use those of its warp.
using HostReference = void (*)(const ThreadInput* inputs, std::size_t thread, Results results);

inline void compare_with_host(ComparedKernel kernel, HostReference reference) {
  constexpr std::size_t kThreads = 4096;
  constexpr std::size_t kThreadsPerBlock = 128;
  std::mt19937_64 random(1);
  std::vector<ThreadInput> inputs(kThreads);
  for (ThreadInput& input : inputs) input = {.a = draw_input_word(random), .b = draw_input_word(random)};

  const GpuArray<ThreadInput> gpu_inputs(inputs);
  const GpuArray<u64> gpu_results(kThreads * kMaxResultsPerThread);
  kernel<<<kThreads / kThreadsPerBlock, kThreadsPerBlock>>>(gpu_inputs.get(), gpu_results.get());
  const std::vector<u64> actual = gpu_results.read();

  std::vector<u64> expected(actual.size());
  for (std::size_t thread = 0; thread < kThreads; ++thread)
    reference(inputs.data(), thread, results_of_thread(expected.data(), thread));

  const auto first_difference = static_cast<std::size_t>(
      std::mismatch(actual.begin(), actual.end(), expected.begin()).first - actual.begin());
  if (first_difference < actual.size()) {
    const ThreadInput& input = inputs[first_difference / kMaxResultsPerThread];
    std::fprintf(stderr, "for the inputs %#lx and %#lx, result %zu is %#lx on the GPU but %#lx on the host\n",
                 input.a, input.b, first_difference % kMaxResultsPerThread, actual[first_difference],
                 expected[first_difference]);
  }
  CHECK(first_difference == actual.size());
}

}  // namespace verbatim::test
