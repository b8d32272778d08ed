// The interpreter against the same source compiled for the host, or against an intrinsic's definition, on
// seeded random input.
#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "tests/programs/cuda/comparison.cuh"

namespace verbatim::test {

using u32 = std::uint32_t;
constexpr unsigned kAll = 0xffffffff;

template <class T>
__host__ __device__ void arithmetic(T a, T b, Sink& out) {
  using U = std::make_unsigned_t<T>;
  constexpr unsigned kBits = 8 * sizeof(T);
  const auto count = static_cast<unsigned>(b) % kBits;
  const T divisor = b == 0 || b == static_cast<T>(-1) ? T{7} : b;
  out(static_cast<T>(static_cast<u64>(a) * static_cast<u64>(b) + 5));
  out(static_cast<T>(static_cast<U>(a) - static_cast<U>(b)));
  out(a / divisor);
  out(a % divisor);
  out(a / T{10});
  out(a >> count);
  out(static_cast<T>(static_cast<U>(a) << count));
  out(a < b ? a : b);
  out(a > b ? a : b);
  out((a <= b) + 2 * (a >= b && a != 3) + 4 * ((a == b) != (b > 9)));
  out(static_cast<T>(~a ^ (a & b) ^ (a | 0x55)));
  out(static_cast<T>(a >> 3 & 0xf));
}

__host__ __device__ __noinline__ u64 through_local_memory(u64 a, u32 b) {
  std::uint8_t bytes[16];  // NOLINT(modernize-avoid-c-arrays)
  for (u32 at = 0; at < 16; ++at) bytes[(at * 7 + b) % 16] = static_cast<std::uint8_t>(a >> at);
  return bytes[a % 16] + static_cast<u64>(static_cast<std::int8_t>(bytes[b % 16]));
}

__host__ __device__ __noinline__ u64 twice(u64 a, u32 b) {
  return through_local_memory(a, b) ^ through_local_memory(~a, b + 1);
}

__host__ __device__ void plain(u64 a, u64 b, Sink out) {
  arithmetic<u64>(a, b, out);
  arithmetic<std::int64_t>(static_cast<std::int64_t>(a), static_cast<std::int64_t>(b), out);
  arithmetic<u32>(static_cast<u32>(a), static_cast<u32>(b), out);
  arithmetic<std::int32_t>(static_cast<std::int32_t>(a), static_cast<std::int32_t>(b), out);
  arithmetic<std::uint16_t>(static_cast<std::uint16_t>(a), static_cast<std::uint16_t>(b), out);
  arithmetic<std::int16_t>(static_cast<std::int16_t>(a), static_cast<std::int16_t>(b), out);
  arithmetic<std::int8_t>(static_cast<std::int8_t>(a), static_cast<std::int8_t>(b), out);
  out(std::int64_t{static_cast<std::int32_t>(a)} * static_cast<std::int32_t>(b));
  out(static_cast<__uint128_t>(a) * b >> 64);
  out(static_cast<__int128_t>(static_cast<std::int64_t>(a)) * static_cast<std::int64_t>(b) >> 64);
  out((static_cast<__uint128_t>(a) * b + (static_cast<__uint128_t>(b) << 64 | a) - a * 3) >> 61);
  out((b % 2 == 0 ? twice : through_local_memory)(a, static_cast<u32>(b)));
  u64 steps = 0;
  for (u64 value = a % 1000 + 1; value != 1; ++steps) value = value % 2 == 0 ? value / 2 : 3 * value + 1;
  out(steps);
}

__global__ void run_plain(const u64* in, u64* out) {
  const std::size_t id = blockIdx.x * blockDim.x + threadIdx.x;
  plain(in[2 * id], in[2 * id + 1], {out + id * kSlots});
}

__global__ void run_intrinsics(const u64* in, u64* results) {
  const std::size_t id = blockIdx.x * blockDim.x + threadIdx.x;
  const u64 wide = in[2 * id];
  const auto a = static_cast<u32>(wide);
  const auto b = static_cast<u32>(wide >> 32);
  const auto c = static_cast<u32>(in[2 * id + 1]);
  Sink out{results + id * kSlots};
  out(__popcll(wide));
  out(__clz(static_cast<int>(a)));
  out(__ffs(static_cast<int>(a)));
  out(__brev(a));
  out(__byte_perm(a, b, c));
  out(__funnelshift_l(a, b, c));
  out(__funnelshift_rc(a, b, c % 64));
  out(__umulhi(a, b));
  u32 result = 0;
  asm("bfi.b32 %0, %1, %2, %3, %4;" : "=r"(result) : "r"(a), "r"(b), "r"(c % 40), "r"(c / 64 % 40));
  out(result);
  asm("bfe.s32 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(c % 40), "r"(c / 64 % 40));
  out(result);
  asm("bfind.u64 %0, %1;" : "=r"(result) : "l"(wide));
  out(result);
  asm("lop3.b32 %0, %1, %2, %3, 0xe8;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  out(result);
  asm("cvt.sat.s16.s32 %0, %1;" : "=r"(result) : "r"(a));
  out(result);
}

// Bit by bit, as the PTX manual defines them.
void expect_intrinsics(u64 wide, u64 other, Sink out) {
  const auto a = static_cast<u32>(wide);
  const auto b = static_cast<u32>(wide >> 32);
  const auto c = static_cast<u32>(other);
  const u32 position = c % 40;
  const u32 length = c / 64 % 40;
  const auto from_bits = [](auto bit_at) {
    u32 value = 0;
    for (u32 bit = 0; bit < 32; ++bit) value |= static_cast<u32>(bit_at(bit) & 1) << bit;
    return value;
  };
  out(std::popcount(wide));
  out(std::countl_zero(a));
  out(a == 0 ? 0 : std::countr_zero(a) + 1);
  out(from_bits([&](u32 bit) { return a >> (31 - bit); }));
  out(from_bits([&](u32 bit) { return wide >> (8 * (c >> bit / 8 * 4 & 7) + bit % 8); }));
  out(from_bits([&](u32 bit) { return wide >> (32 + bit - c % 32); }));
  out(from_bits([&](u32 bit) { return wide >> (bit + std::min(c % 64, 32U)); }));
  out(u64{a} * b >> 32);
  out(from_bits([&](u32 bit) {
    return bit >= position && bit < position + length ? a >> (bit - position) : b >> bit;
  }));
  out(from_bits(
      [&](u32 bit) { return length == 0 ? 0 : a >> std::min(position + std::min(bit, length - 1), 31U); }));
  out(static_cast<u32>(std::bit_width(wide)) - 1);
  out((a & b) | (a & c) | (b & c));
  out(static_cast<u32>(std::clamp(static_cast<std::int32_t>(a), -32768, 32767)));
}

__global__ void run_warp(const u64* in, u64* results) {
  const std::size_t id = blockIdx.x * blockDim.x + threadIdx.x;
  const auto value = static_cast<u32>(in[2 * id]);
  const auto pick = static_cast<unsigned>(in[2 * id + 1] % 32);
  Sink out{results + id * kSlots};
  out(__shfl_sync(kAll, value, static_cast<int>(pick)));
  out(__shfl_sync(kAll, value, static_cast<int>(pick), 8));
  out(__shfl_up_sync(kAll, value, 3, 16));
  out(__shfl_down_sync(kAll, value, 5, 16));
  out(__shfl_xor_sync(kAll, value, 9));
  const unsigned odd = __ballot_sync(kAll, static_cast<int>(value & 1));
  out(odd);
  out(__match_any_sync(kAll, value % 4));
  out(__reduce_add_sync(kAll, value));
  out(__reduce_min_sync(kAll, static_cast<int>(value)));
  out(__any_sync(kAll, static_cast<int>(pick == 0)) + 2 * __all_sync(kAll, static_cast<int>(pick != 1)));
  if ((value & 1) != 0) {
    out(__reduce_xor_sync(odd, value));
  } else {
    out(__reduce_max_sync(~odd, value));
  }
  out(__activemask());
}

void expect_warp(const u64* in, unsigned lane, Sink out) {
  const auto value = [&](unsigned other) { return static_cast<u32>(in[std::size_t{2} * other]); };
  const auto pick = [&](unsigned other) { return static_cast<unsigned>(in[2 * other + 1] % 32); };
  u32 odd = 0;
  u32 alike = 0;
  u32 sum = 0;
  u32 parity = 0;
  u32 largest_even = 0;
  int least = INT32_MAX;
  std::array<bool, 32> picked{};
  for (unsigned other = 0; other < 32; ++other) {
    odd |= (value(other) & 1) << other;
    alike |= static_cast<u32>(value(other) % 4 == value(lane) % 4) << other;
    sum += value(other);
    least = std::min(least, static_cast<int>(value(other)));
    picked.at(pick(other)) = true;
    parity ^= value(other) % 2 == 1 ? value(other) : 0;
    largest_even = std::max(largest_even, value(other) % 2 == 0 ? value(other) : 0);
  }
  out(value(pick(lane)));
  out(value(lane / 8 * 8 + pick(lane) % 8));
  out(value(lane % 16 >= 3 ? lane - 3 : lane));
  out(value(lane % 16 + 5 < 16 ? lane + 5 : lane));
  out(value(lane ^ 9));
  out(odd);
  out(alike);
  out(sum);
  out(least);
  out(static_cast<int>(picked[0]) + 2 * static_cast<int>(!picked[1]));
  out(value(lane) % 2 == 1 ? parity : largest_even);
  out(kAll);
}

}  // namespace verbatim::test

int main(int argc, char** argv) {
  using namespace verbatim::test;
  using Index = std::size_t;
  return run_case(argc, argv,
                  {{"integers",
                    [] {
                      compare(run_plain, [](const u64* in, Index id, Sink out) {
                        plain(in[2 * id], in[2 * id + 1], out);
                      });
                    }},
                   {"intrinsics",
                    [] {
                      compare(run_intrinsics, [](const u64* in, Index id, Sink out) {
                        expect_intrinsics(in[2 * id], in[2 * id + 1], out);
                      });
                    }},
                   {"warps", [] {
                      compare(run_warp, [](const u64* in, Index id, Sink out) {
                        expect_warp(in + id / 32 * 64, id % 32, out);
                      });
                    }}});
}
