// A warp has 32 lanes, and each lane runs one thread. This file has sets of lanes, and the loops over them
// that the instructions use.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace verbatim::gpu {

inline constexpr unsigned kWarpSize = 32;

// A set of lanes. Bit n stands for lane n.
using Lanes = std::uint32_t;
inline constexpr Lanes kAllLanes = ~Lanes{0};

// The values of one register in all the lanes. The bits above the width of a value's type are unspecified.
using LaneValues = std::array<std::uint64_t, kWarpSize>;

constexpr Lanes lane_bit(unsigned lane) { return Lanes{1} << lane; }
constexpr unsigned first_lane_of(Lanes lanes) { return static_cast<unsigned>(std::countr_zero(lanes)); }
constexpr std::uint32_t count_lanes(Lanes lanes) { return static_cast<std::uint32_t>(std::popcount(lanes)); }

// Calls visit(lane) for each lane of the set, in ascending order.
template <class Visit>
void for_each_lane(Lanes lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(first_lane_of(lanes));
}

// Like for_each_lane(), but the compiler may vectorize the loop when all lanes are in the set. `visit` should
// be short, and its calls must not depend on each other.
template <class Visit>
inline void for_each_lane_vectorized(Lanes lanes, Visit visit) {
  if (lanes != kAllLanes) {
    for_each_lane(lanes, visit);
    return;
  }
#if !defined(__clang__)
#pragma GCC ivdep
#pragma GCC unroll 16
#endif
  for (unsigned lane = 0; lane < kWarpSize; ++lane) visit(lane);
}

// Returns the members of `lanes` for which predicate(lane) is true.
template <class Predicate>
Lanes filter_lanes(Lanes lanes, Predicate predicate) {
  Lanes selected = 0;
  for_each_lane(lanes, [&](unsigned lane) { selected |= static_cast<Lanes>(predicate(lane)) << lane; });
  return selected;
}

// Whether all 32 values are equal. The loop has no early exit, so that the compiler can vectorize it.
inline bool is_uniform(const LaneValues& values) {
  std::uint64_t differing_bits = 0;
  for (const std::uint64_t value : values) differing_bits |= value ^ values[0];
  return differing_bits == 0;
}

}  // namespace verbatim::gpu
