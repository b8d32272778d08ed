// The errors that the simulation core throws.
#pragma once

#include <stdexcept>

namespace verbatim {

// Asserts one of Verbatim's own invariants, in every build. No input from a user or a program may make it
// fail.
inline void ensure(bool condition, const char* invariant) {
  if (!condition) [[unlikely]] {
    throw std::logic_error(invariant);
  }
}

// The run would pass kEndOfTime. This counts as an error in the input.
class ClockOverflow : public std::range_error {
 public:
  ClockOverflow()
      : std::range_error(
            "simulated time would pass 100 days, which is the clock's range. Send less, use faster links, or "
            "wait less") {}
};

}  // namespace verbatim
