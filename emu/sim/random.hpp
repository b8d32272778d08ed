// Random numbers and hashes that are the same on every machine.
#pragma once

#include <cstdint>

namespace verbatim::sim {

// The SplitMix64 finalizer (Steele, Lea and Flood, 2014): each input bit changes about half of the output
// bits.
constexpr std::uint64_t mix(std::uint64_t value) {
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

// SplitMix64. The standard library's distributions differ between implementations, so they are not used.
class Random {
 public:
  // Each value of `stream` gives a different sequence from the same seed.
  constexpr Random(std::uint64_t seed, std::uint64_t stream) : state_(mix(mix(seed) + stream)) {}

  constexpr std::uint64_t next() { return mix(state_ += 0x9e3779b97f4a7c15); }
  // Uniform, from 0 to bound - 1.
  constexpr std::uint64_t below(std::uint64_t bound) {
    return static_cast<std::uint64_t>((static_cast<__uint128_t>(next()) * bound) >> 64);
  }
  // True with this probability. The top 53 bits make a double from 0 to 1.
  constexpr bool chance(double probability) {
    return static_cast<double>(next() >> 11) * 0x1p-53 < probability;
  }

 private:
  std::uint64_t state_;
};

// A hash of a sequence of values. A run adds every delivery and completion, so two runs with the same digest
// behaved the same.
class Digest {
 public:
  // `mix(0)` is 0, so without the 1, leading zeros would leave no trace.
  constexpr void add(std::uint64_t value) { state_ = mix(state_ + value + 1); }
  constexpr std::uint64_t value() const { return state_; }

 private:
  std::uint64_t state_ = 0;
};

}  // namespace verbatim::sim
