// Tests the floating-point instructions by comparing a kernel with the same source compiled for the host. On
// the host, CUDA's headers implement the 16-bit formats in software.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cmath>
#include <cstring>

#include "tests/programs/cuda/comparison.cuh"

namespace verbatim::test {

// Returns 1 for every NaN, because the GPU and the host produce different bits for a NaN.
template <class T>
__host__ __device__ u64 bits_of(T value) {
  u64 bits = 0;
  memcpy(&bits, &value, sizeof value);
  return isnan(static_cast<double>(static_cast<float>(value))) ? 1 : bits;
}

template <class T>
__host__ __device__ T from_bits(u64 bits) {
  T value;
  memcpy(static_cast<void*>(&value), &bits, sizeof value);
  return value;
}

template <class T>
__host__ __device__ void compute_single_or_double(T a, T b, T c, u64 integer, Results& results) {
  for (const T result : std::initializer_list<T>{
           a + b, a - b, a * b, a / b, fma(a, b, c), sqrt(a), fabs(b), -c, floor(a), ceil(b), rint(c),
           copysign(a, b), fmin(a + b, T{1}), fmax(a - b, T{-2}), static_cast<T>(integer),
           static_cast<T>(static_cast<std::int32_t>(integer))}) {
    results.add(bits_of(result));
  }
  results.add((a < b) + 2 * (a >= b) + 4 * (a != c) + 8 * !(b <= c));
  results.add(fabs(a) < T{1e18} ? static_cast<std::int64_t>(a) : 0);
}

// For max, the PTX manual treats +0 as greater than -0. The host implementation in CUDA 12.2 does not.
template <class T>
__host__ __device__ T ptx_max(T a, T b) {
#ifndef __CUDA_ARCH__
  if (static_cast<float>(a) == 0 && static_cast<float>(b) == 0) return from_bits<T>(bits_of(a) & bits_of(b));
#endif
  return __hmax(a, b);
}

template <class T>
__host__ __device__ void compute_16_bit(T a, T b, float single, Results& results) {
  for (const T result :
       {__hadd(a, b), __hsub(a, b), __hmul(a, b), __hneg(a), __habs(b), ptx_max(a, b), T(single)})
    results.add(bits_of(result));
  results.add(bits_of(static_cast<float>(a)));
  results.add(__hlt(a, b) + 2 * __hequ(a, b));
}

__host__ __device__ void compute_floats(u64 a, u64 b, Results results) {
  const auto single = from_bits<float>(a);
  // Two random values rarely have similar exponents, so this one shares the high exponent bits of `single`.
  const auto near_single = from_bits<float>(a ^ (b & 0x81ffffff));
  // The exponent of this value is in or near the range of a __half.
  const auto in_half_range = from_bits<float>((a & 0x8fffffff) + 0x32000000 + (b & 0x07000000));
  compute_single_or_double<float>(single, near_single, from_bits<float>(b), b, results);
  compute_single_or_double<double>(from_bits<double>(a), from_bits<double>(a ^ b >> 9), from_bits<double>(b),
                                   b, results);
  results.add(bits_of(static_cast<float>(from_bits<double>(a))));
  compute_16_bit(from_bits<__half>(a), from_bits<__half>(b), in_half_range, results);
  compute_16_bit(from_bits<__nv_bfloat16>(a), from_bits<__nv_bfloat16>(a ^ (b & 0x83ff)), single, results);
  for (const __half result :
       {__float2half_rz(in_half_range), __float2half_rd(in_half_range), __float2half_ru(in_half_range)})
    results.add(bits_of(result));
  const __half2 pair = __hadd2(from_bits<__half2>(a), __floats2half2_rn(in_half_range, near_single));
  results.add(bits_of(pair.x));
  results.add(bits_of(pair.y));
}

__global__ void floats_kernel(const ThreadInput* inputs, u64* all_results) {
  const ThreadInput input = inputs[thread_in_grid()];
  compute_floats(input.a, input.b, results_of_thread(all_results, thread_in_grid()));
}

void expect_floats(const ThreadInput* inputs, std::size_t thread, Results results) {
  compute_floats(inputs[thread].a, inputs[thread].b, results);
}

// Each warp adds the sum of its thread indexes to `single_sum`, 1.25 to `double_sum`, and 0.5 to `half_sum`.
__global__ void reduction_kernel(float* single_sum, double* double_sum, __half* half_sum) {
  auto value = static_cast<float>(threadIdx.x);
  for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(0xffffffff, value, distance);
  if (threadIdx.x % 32 != 0) return;
  atomicAdd(single_sum, value);
  atomicAdd(double_sum, log(exp(0.25)) + sin(0.5) * sin(0.5) + cos(0.5) * cos(0.5));
  atomicAdd(half_sum, __half(0.5F));
}

void check_reduction() {
  constexpr int kBlocks = 3;
  constexpr int kThreadsPerBlock = 256;
  constexpr int kWarps = kBlocks * kThreadsPerBlock / 32;
  constexpr int kSumOfThreadIndexes = kThreadsPerBlock * (kThreadsPerBlock - 1) / 2;
  const GpuArray<float> single_sum(1);
  const GpuArray<double> double_sum(1);
  const GpuArray<__half> half_sum(2);
  reduction_kernel<<<kBlocks, kThreadsPerBlock>>>(single_sum.get(), double_sum.get(), half_sum.get());
  CHECK(single_sum.read()[0] == kBlocks * kSumOfThreadIndexes);
  CHECK(std::abs(double_sum.read()[0] - kWarps * 1.25) < 1e-12);
  CHECK(static_cast<float>(half_sum.read()[0]) == kWarps * 0.5F);
}

}  // namespace verbatim::test

int main(int argc, char** argv) {
  using namespace verbatim::test;
  return run_case(
      argc, argv,
      {{"floats", [] { compare_with_host(floats_kernel, expect_floats); }}, {"reduction", check_reduction}});
}
