// Runs a kernel on seeded random input, two words a thread, and compares its results with the host's.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <random>

#include "tests/programs/cuda/gpu_array.cuh"

namespace verbatim::test {

using u64 = std::uint64_t;
inline constexpr unsigned kSlots = 128;  // results a thread

struct Sink {
  u64* next;
  template <class T>
  __host__ __device__ void operator()(T value) {
    *next++ = static_cast<u64>(+value);
  }
};

template <class Expect>
void compare(void (*kernel)(const u64*, u64*), Expect expect) {
  constexpr std::size_t kThreads = 4096;
  constexpr std::array<u64, 8> kEdges{0,          1,          ~u64{0}, u64{1} << 63, ~u64{0} >> 1,
                                      0x80000000, 0x7fffffff, 0x8000};
  std::mt19937_64 random(1);
  std::vector<u64> in(2 * kThreads);
  for (u64& value : in) {
    const u64 kind = random() % 4;
    value = kind == 0 ? kEdges.at(random() % kEdges.size()) : random() >> (kind == 1 ? random() % 64 : 0);
  }
  const GpuArray<u64> input(in);
  const GpuArray<u64> output(kThreads * kSlots);
  kernel<<<kThreads / 128, 128>>>(input.get(), output.get());
  const std::vector<u64> actual = output.read();
  std::vector<u64> expected(actual.size());
  for (std::size_t id = 0; id < kThreads; ++id) expect(in.data(), id, Sink{&expected[id * kSlots]});
  const auto at = static_cast<std::size_t>(
      std::mismatch(actual.begin(), actual.end(), expected.begin()).first - actual.begin());
  if (at < actual.size()) {
    std::fprintf(stderr, "result %zu of %#lx and %#lx is %#lx, not %#lx\n", at % kSlots, in[at / kSlots * 2],
                 in[at / kSlots * 2 + 1], actual[at], expected[at]);
  }
  CHECK(at == actual.size());
}

}  // namespace verbatim::test
