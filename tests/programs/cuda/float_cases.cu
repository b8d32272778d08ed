// Floating point on the interpreter against the same source compiled for the host, where CUDA's headers do
// half precision in software.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cmath>
#include <cstring>

#include "tests/programs/cuda/comparison.cuh"

namespace verbatim::test {

// Any NaN counts as the same one.
template <class T>
__host__ __device__ u64 bits_of(T value) {
  u64 bits = 0;
  memcpy(&bits, &value, sizeof value);
  return isnan(static_cast<double>(static_cast<float>(value))) ? 1 : bits;
}

template <class T>
__host__ __device__ T value_of(u64 bits) {
  T value;
  memcpy(static_cast<void*>(&value), &bits, sizeof value);
  return value;
}

template <class T>
__host__ __device__ void wide(T a, T b, T c, u64 whole, Sink& out) {
  for (const T result :
       std::initializer_list<T>{a + b, a - b, a * b, a / b, fma(a, b, c), sqrt(a), fabs(b), -c, floor(a),
                                ceil(b), rint(c), copysign(a, b), fmin(a + b, T{1}), fmax(a - b, T{-2}),
                                static_cast<T>(whole), static_cast<T>(static_cast<std::int32_t>(whole))}) {
    out(bits_of(result));
  }
  out((a < b) + 2 * (a >= b) + 4 * (a != c) + 8 * !(b <= c));
  out(fabs(a) < T{1e18} ? static_cast<std::int64_t>(a) : 0);
}

// The PTX manual puts +0 above -0 for `max`, which the host code of CUDA 12.2 does not.
template <class T>
__host__ __device__ T larger(T a, T b) {
#ifndef __CUDA_ARCH__
  if (static_cast<float>(a) == 0 && static_cast<float>(b) == 0) return value_of<T>(bits_of(a) & bits_of(b));
#endif
  return __hmax(a, b);
}

template <class T>
__host__ __device__ void narrow(T a, T b, float single, Sink& out) {
  for (const T result :
       {__hadd(a, b), __hsub(a, b), __hmul(a, b), __hneg(a), __habs(b), larger(a, b), T(single)})
    out(bits_of(result));
  out(bits_of(static_cast<float>(a)));
  out(__hlt(a, b) + 2 * __hequ(a, b));
}

__host__ __device__ void floats(u64 a, u64 b, Sink out) {
  const auto single = value_of<float>(a);
  // Neighbours in size as well, since random exponents rarely meet.
  const auto near = value_of<float>(a ^ (b & 0x81ffffff));
  const auto modest = value_of<float>((a & 0x8fffffff) + 0x32000000 + (b & 0x07000000));
  wide<float>(single, near, value_of<float>(b), b, out);
  wide<double>(value_of<double>(a), value_of<double>(a ^ b >> 9), value_of<double>(b), b, out);
  out(bits_of(static_cast<float>(value_of<double>(a))));
  narrow(value_of<__half>(a), value_of<__half>(b), modest, out);
  narrow(value_of<__nv_bfloat16>(a), value_of<__nv_bfloat16>(a ^ (b & 0x83ff)), single, out);
  for (const __half result : {__float2half_rz(modest), __float2half_rd(modest), __float2half_ru(modest)})
    out(bits_of(result));
  const __half2 pair = __hadd2(value_of<__half2>(a), __floats2half2_rn(modest, near));
  out(bits_of(pair.x));
  out(bits_of(pair.y));
}

__global__ void run_floats(const u64* in, u64* out) {
  const std::size_t id = blockIdx.x * blockDim.x + threadIdx.x;
  floats(in[2 * id], in[2 * id + 1], {out + id * kSlots});
}

__global__ void add_up(float* single, double* twice, __half* half) {
  auto value = static_cast<float>(threadIdx.x);
  for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(0xffffffff, value, distance);
  if (threadIdx.x % 32 != 0) return;
  atomicAdd(single, value);
  atomicAdd(twice, log(exp(0.25)) + sin(0.5) * sin(0.5) + cos(0.5) * cos(0.5));
  atomicAdd(half, __half(0.5F));
}

void reduction() {
  const GpuArray<float> single(1);
  const GpuArray<double> twice(1);
  const GpuArray<__half> half(2);
  add_up<<<3, 256>>>(single.get(), twice.get(), half.get());
  CHECK(single.read()[0] == 3 * 255 * 128);
  CHECK(std::abs(twice.read()[0] - 24 * 1.25) < 1e-12);
  CHECK(static_cast<float>(half.read()[0]) == 12);
}

}  // namespace verbatim::test

int main(int argc, char** argv) {
  using namespace verbatim::test;
  return run_case(argc, argv,
                  {{"floats",
                    [] {
                      compare(run_floats, [](const u64* in, std::size_t id, Sink out) {
                        floats(in[2 * id], in[2 * id + 1], out);
                      });
                    }},
                   {"reduction", reduction}});
}
