// Tests the integer, bit and warp instructions. Each case compares a kernel with the same source compiled for
// the host, or with the definition of an intrinsic, on seeded random input.
#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "tests/programs/cuda/comparison.cuh"

namespace verbatim::test {

using u32 = std::uint32_t;
constexpr unsigned kFullMask = 0xffffffff;

template <class T>
__host__ __device__ void compute_arithmetic(T a, T b, Results& results) {
  using Unsigned = std::make_unsigned_t<T>;
  constexpr unsigned kBits = 8 * sizeof(T);
  const auto shift = static_cast<unsigned>(b) % kBits;
  // Division by 0 is undefined, and division by -1 can overflow.
  const T divisor = b == 0 || b == static_cast<T>(-1) ? T{7} : b;
  results.add(static_cast<T>(static_cast<u64>(a) * static_cast<u64>(b) + 5));
  results.add(static_cast<T>(static_cast<Unsigned>(a) - static_cast<Unsigned>(b)));
  results.add(a / divisor);
  results.add(a % divisor);
  results.add(a / T{10});
  results.add(a >> shift);
  results.add(static_cast<T>(static_cast<Unsigned>(a) << shift));
  results.add(a < b ? a : b);
  results.add(a > b ? a : b);
  results.add((a <= b) + 2 * (a >= b && a != 3) + 4 * ((a == b) != (b > 9)));
  results.add(static_cast<T>(~a ^ (a & b) ^ (a | 0x55)));
  results.add(static_cast<T>(a >> 3 & 0xf));
}

// The indexes are not constant, so the array must be in local memory. __noinline__ makes the compiler emit
// call instructions.
__host__ __device__ __noinline__ u64 shuffle_in_local_memory(u64 a, u32 b) {
  std::uint8_t bytes[16];  // NOLINT(modernize-avoid-c-arrays)
  for (u32 index = 0; index < 16; ++index)
    bytes[(index * 7 + b) % 16] = static_cast<std::uint8_t>(a >> index);
  return bytes[a % 16] + static_cast<u64>(static_cast<std::int8_t>(bytes[b % 16]));
}

__host__ __device__ __noinline__ u64 call_shuffle_twice(u64 a, u32 b) {
  return shuffle_in_local_memory(a, b) ^ shuffle_in_local_memory(~a, b + 1);
}

__host__ __device__ void compute_integers(u64 a, u64 b, Results results) {
  compute_arithmetic<u64>(a, b, results);
  compute_arithmetic<std::int64_t>(static_cast<std::int64_t>(a), static_cast<std::int64_t>(b), results);
  compute_arithmetic<u32>(static_cast<u32>(a), static_cast<u32>(b), results);
  compute_arithmetic<std::int32_t>(static_cast<std::int32_t>(a), static_cast<std::int32_t>(b), results);
  compute_arithmetic<std::uint16_t>(static_cast<std::uint16_t>(a), static_cast<std::uint16_t>(b), results);
  compute_arithmetic<std::int16_t>(static_cast<std::int16_t>(a), static_cast<std::int16_t>(b), results);
  compute_arithmetic<std::int8_t>(static_cast<std::int8_t>(a), static_cast<std::int8_t>(b), results);
  // These need mul.wide, mul.hi and the carry flag.
  results.add(std::int64_t{static_cast<std::int32_t>(a)} * static_cast<std::int32_t>(b));
  results.add(static_cast<__uint128_t>(a) * b >> 64);
  results.add(static_cast<__int128_t>(static_cast<std::int64_t>(a)) * static_cast<std::int64_t>(b) >> 64);
  results.add((static_cast<__uint128_t>(a) * b + (static_cast<__uint128_t>(b) << 64 | a) - a * 3) >> 61);
  // The lanes diverge in an indirect call, and then in the loop of the Collatz sequence.
  const auto callee = b % 2 == 0 ? call_shuffle_twice : shuffle_in_local_memory;
  results.add(callee(a, static_cast<u32>(b)));
  u64 steps = 0;
  for (u64 value = a % 1000 + 1; value != 1; ++steps) value = value % 2 == 0 ? value / 2 : 3 * value + 1;
  results.add(steps);
}

__global__ void integers_kernel(const ThreadInput* inputs, u64* all_results) {
  const ThreadInput input = inputs[thread_in_grid()];
  compute_integers(input.a, input.b, results_of_thread(all_results, thread_in_grid()));
}

void expect_integers(const ThreadInput* inputs, std::size_t thread, Results results) {
  compute_integers(inputs[thread].a, inputs[thread].b, results);
}

__global__ void intrinsics_kernel(const ThreadInput* inputs, u64* all_results) {
  const ThreadInput input = inputs[thread_in_grid()];
  const u64 wide = input.a;
  const auto a = static_cast<u32>(wide);
  const auto b = static_cast<u32>(wide >> 32);
  const auto c = static_cast<u32>(input.b);
  Results results = results_of_thread(all_results, thread_in_grid());
  results.add(__popcll(wide));
  results.add(__clz(static_cast<int>(a)));
  results.add(__ffs(static_cast<int>(a)));
  results.add(__brev(a));
  results.add(__byte_perm(a, b, c));
  results.add(__funnelshift_l(a, b, c));
  results.add(__funnelshift_rc(a, b, c % 64));
  results.add(__umulhi(a, b));
  u32 result = 0;
  asm("bfi.b32 %0, %1, %2, %3, %4;" : "=r"(result) : "r"(a), "r"(b), "r"(c % 40), "r"(c / 64 % 40));
  results.add(result);
  asm("bfe.s32 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(c % 40), "r"(c / 64 % 40));
  results.add(result);
  asm("bfind.u64 %0, %1;" : "=r"(result) : "l"(wide));
  results.add(result);
  asm("lop3.b32 %0, %1, %2, %3, 0xe8;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  results.add(result);
  asm("cvt.sat.s16.s32 %0, %1;" : "=r"(result) : "r"(a));
  results.add(result);
}

// Computes each intrinsic bit by bit, as the PTX manual defines it, in the order of intrinsics_kernel().
void expect_intrinsics(const ThreadInput* inputs, std::size_t thread, Results results) {
  const u64 wide = inputs[thread].a;
  const auto a = static_cast<u32>(wide);
  const auto b = static_cast<u32>(wide >> 32);
  const auto c = static_cast<u32>(inputs[thread].b);
  // The position and length of a bit field may exceed the width of the word.
  const u32 position = c % 40;
  const u32 length = c / 64 % 40;
  const auto assemble_bits = [](auto bit_at) {
    u32 value = 0;
    for (u32 bit = 0; bit < 32; ++bit) value |= static_cast<u32>(bit_at(bit) & 1) << bit;
    return value;
  };
  results.add(std::popcount(wide));
  results.add(std::countl_zero(a));
  results.add(a == 0 ? 0 : std::countr_zero(a) + 1);
  // __brev
  results.add(assemble_bits([&](u32 bit) { return a >> (31 - bit); }));
  // __byte_perm
  results.add(assemble_bits([&](u32 bit) { return wide >> (8 * (c >> bit / 8 * 4 & 7) + bit % 8); }));
  // __funnelshift_l and __funnelshift_rc
  results.add(assemble_bits([&](u32 bit) { return wide >> (32 + bit - c % 32); }));
  results.add(assemble_bits([&](u32 bit) { return wide >> (bit + std::min(c % 64, 32U)); }));
  // __umulhi
  results.add(u64{a} * b >> 32);
  // bfi
  results.add(assemble_bits([&](u32 bit) {
    return bit >= position && bit < position + length ? a >> (bit - position) : b >> bit;
  }));
  // bfe
  results.add(assemble_bits(
      [&](u32 bit) { return length == 0 ? 0 : a >> std::min(position + std::min(bit, length - 1), 31U); }));
  // bfind, lop3 (0xe8 is the majority function) and cvt.sat
  results.add(static_cast<u32>(std::bit_width(wide)) - 1);
  results.add((a & b) | (a & c) | (b & c));
  results.add(static_cast<u32>(std::clamp(static_cast<std::int32_t>(a), -32768, 32767)));
}

__global__ void warp_collectives_kernel(const ThreadInput* inputs, u64* all_results) {
  const ThreadInput input = inputs[thread_in_grid()];
  const auto value = static_cast<u32>(input.a);
  const auto source_lane = static_cast<unsigned>(input.b % 32);
  Results results = results_of_thread(all_results, thread_in_grid());
  results.add(__shfl_sync(kFullMask, value, static_cast<int>(source_lane)));
  results.add(__shfl_sync(kFullMask, value, static_cast<int>(source_lane), 8));
  results.add(__shfl_up_sync(kFullMask, value, 3, 16));
  results.add(__shfl_down_sync(kFullMask, value, 5, 16));
  results.add(__shfl_xor_sync(kFullMask, value, 9));
  const unsigned odd_lanes = __ballot_sync(kFullMask, static_cast<int>(value & 1));
  results.add(odd_lanes);
  results.add(__match_any_sync(kFullMask, value % 4));
  results.add(__reduce_add_sync(kFullMask, value));
  results.add(__reduce_min_sync(kFullMask, static_cast<int>(value)));
  results.add(__any_sync(kFullMask, static_cast<int>(source_lane == 0)) +
              2 * __all_sync(kFullMask, static_cast<int>(source_lane != 1)));
  if ((value & 1) != 0) {
    results.add(__reduce_xor_sync(odd_lanes, value));
  } else {
    results.add(__reduce_max_sync(~odd_lanes, value));
  }
  // The lanes must have reconverged after the branch.
  results.add(__activemask());
}

// The results are in the order of warp_collectives_kernel().
void expect_warp_collectives(const ThreadInput* inputs, std::size_t thread, Results results) {
  const auto lane = static_cast<unsigned>(thread % 32);
  const ThreadInput* const warp_inputs = inputs + thread - lane;
  const auto value = [&](unsigned other) { return static_cast<u32>(warp_inputs[other].a); };
  const auto source_lane = [&](unsigned other) { return static_cast<unsigned>(warp_inputs[other].b % 32); };
  u32 odd_lanes = 0;
  u32 matching_lanes = 0;
  u32 sum = 0;
  u32 xor_of_odd = 0;
  u32 max_of_even = 0;
  int minimum = INT32_MAX;
  std::array<bool, 32> is_source{};
  for (unsigned other = 0; other < 32; ++other) {
    odd_lanes |= (value(other) & 1) << other;
    matching_lanes |= static_cast<u32>(value(other) % 4 == value(lane) % 4) << other;
    sum += value(other);
    minimum = std::min(minimum, static_cast<int>(value(other)));
    is_source.at(source_lane(other)) = true;
    xor_of_odd ^= value(other) % 2 == 1 ? value(other) : 0;
    max_of_even = std::max(max_of_even, value(other) % 2 == 0 ? value(other) : 0);
  }
  results.add(value(source_lane(lane)));
  results.add(value(lane / 8 * 8 + source_lane(lane) % 8));
  results.add(value(lane % 16 >= 3 ? lane - 3 : lane));
  results.add(value(lane % 16 + 5 < 16 ? lane + 5 : lane));
  results.add(value(lane ^ 9));
  results.add(odd_lanes);
  results.add(matching_lanes);
  results.add(sum);
  results.add(minimum);
  results.add(static_cast<int>(is_source[0]) + 2 * static_cast<int>(!is_source[1]));
  results.add(value(lane) % 2 == 1 ? xor_of_odd : max_of_even);
  results.add(kFullMask);
}

}  // namespace verbatim::test

int main(int argc, char** argv) {
  using namespace verbatim::test;
  return run_case(argc, argv,
                  {{"integers", [] { compare_with_host(integers_kernel, expect_integers); }},
                   {"intrinsics", [] { compare_with_host(intrinsics_kernel, expect_intrinsics); }},
                   {"warps", [] { compare_with_host(warp_collectives_kernel, expect_warp_collectives); }}});
}
