// Limits how long a datapath call may wait. Every call that can wait takes one of these types as its optional
// last argument, and returns Status::kTimedOut when a Deadline passes.
#pragma once

#include <cstdint>

#include "device/detail/platform.hpp"

namespace gdaki {

// Waits without a limit, and never reads a clock. This is the default.
struct Forever {};

// A point in time. Kernels and host threads have different clocks, so create a Deadline on the side that
// uses it.
struct Deadline {
  std::uint64_t at_ns;

  // Returns the deadline that is `duration_ns` from now.
  GDAKI_INLINE static Deadline after_ns(std::uint64_t duration_ns) {
    const std::uint64_t now_ns = detail::now_ns();
    return {duration_ns < UINT64_MAX - now_ns ? now_ns + duration_ns : UINT64_MAX};
  }
};

}  // namespace gdaki
