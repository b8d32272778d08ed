#pragma once

#include <cstdint>

namespace verbatim::fabric {

// A packet sequence number: 24 bits that wrap.
class Psn {
 public:
  // Half of the number space. At most this many packets may be unacknowledged.
  static constexpr std::uint32_t kWindow = 1U << 23;

  constexpr Psn() = default;
  constexpr explicit Psn(std::uint64_t count) : value_(static_cast<std::uint32_t>(count % (2 * kWindow))) {}

  constexpr std::uint32_t value() const { return value_; }
  constexpr Psn operator+(std::int64_t count) const {
    return Psn(value_ + static_cast<std::uint64_t>(count));
  }
  // The signed distance from `other`, within kWindow either way. The shifts extend the sign of 24 bits.
  constexpr std::int32_t operator-(Psn other) const {
    return static_cast<std::int32_t>((value_ - other.value_) << 8) >> 8;
  }
  constexpr bool operator==(const Psn&) const = default;

 private:
  std::uint32_t value_ = 0;
};

}  // namespace verbatim::fabric
