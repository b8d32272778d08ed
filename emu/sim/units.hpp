// The types of simulated time and of bit rates.
#pragma once

#include <chrono>
#include <cstdint>

namespace verbatim {

// Simulated time. 63 bits of picoseconds last 106 days.
using Time = std::chrono::duration<std::int64_t, std::pico>;
inline constexpr Time kNever = Time::max();
using namespace std::chrono_literals;
// No run goes past this time. The rest of the type's range leaves room to add the longest single wait.
inline constexpr Time kEndOfTime = 100 * 24h;

constexpr double nanoseconds(Time time) { return static_cast<double>(time.count()) / 1e3; }

// A bit rate. It also keeps picoseconds per byte in fixed point, so that the time to serialize a
// packet takes one multiplication.
class Rate {
 public:
  // A rate of 0, which stands for no limit: `time_for` returns 0.
  constexpr Rate() = default;
  constexpr explicit Rate(double bits_per_second)
      : bits_per_second_(bits_per_second),
        scaled_byte_time_(static_cast<std::uint64_t>(8e12 * (1U << kFractionBits) / bits_per_second)) {}
  static constexpr Rate gbps(double value) { return Rate(value * 1e9); }
  static constexpr Rate mbps(double value) { return Rate(value * 1e6); }

  constexpr double bits_per_second() const { return bits_per_second_; }
  // The time to transmit this many bytes, rounded to the nearest picosecond.
  constexpr Time time_for(std::uint64_t bytes) const {
    const __uint128_t scaled = static_cast<__uint128_t>(bytes) * scaled_byte_time_;
    return Time(static_cast<std::int64_t>((scaled + (1U << (kFractionBits - 1))) >> kFractionBits));
  }
  constexpr std::uint64_t bytes_in(Time time) const {
    return static_cast<std::uint64_t>(bits_per_second_ * static_cast<double>(time.count()) / 8e12);
  }

 private:
  static constexpr unsigned kFractionBits = 24;
  double bits_per_second_ = 0;
  std::uint64_t scaled_byte_time_ = 0;  // picoseconds per byte, times 2^kFractionBits
};

}  // namespace verbatim
