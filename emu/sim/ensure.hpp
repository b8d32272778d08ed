#pragma once

#include <stdexcept>

namespace verbatim {

// States one of Verbatim's own invariants. Nothing that a user or a rank supplies may reach a failing one.
inline void ensure(bool holds, const char* invariant) {
  if (!holds) [[unlikely]] {
    throw std::logic_error(invariant);
  }
}

// A run would pass kEndOfTime, which is the fault of its input.
class ClockOverflow : public std::range_error {
 public:
  ClockOverflow()
      : std::range_error(
            "simulated time would pass 100 days, which is the clock's range. Send less, use faster links, or "
            "wait less") {}
};

}  // namespace verbatim
