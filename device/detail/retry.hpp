// Turns a non-blocking step, which returns Status::kPending when it would have to wait, into a blocking call.
#pragma once

#include <cstdint>

#include "device/deadline.hpp"

namespace gdaki::detail {

// Calls `step` until it returns something other than kPending, and returns that status.
template <class Step>
GDAKI_INLINE Status retry_while_pending(Forever /*unused*/, Step step) {
  while (true) {
    const Status status = step();
    if (status != Status::kPending) return status;
    idle();
  }
}

// As above, but returns kTimedOut once the deadline has passed. `step` is called at least once.
template <class Step>
GDAKI_INLINE Status retry_while_pending(Deadline deadline, Step step) {
  for (std::uint32_t attempts = 0;; ++attempts) {
    const Status status = step();
    if (status != Status::kPending) return status;
    if (now_ns() >= deadline.at_ns) return Status::kTimedOut;
    back_off(attempts);
  }
}

// Extends a deadline to at least 0.1 s from now. This is for waits that depend only on other local threads,
// and that cannot be given up without failing the queue. The period is arbitrary, but far longer than a
// thread needs to fill its slots.
GDAKI_INLINE Forever with_grace_period(Forever timeout) { return timeout; }
GDAKI_INLINE Deadline with_grace_period(Deadline deadline) {
  constexpr std::uint64_t kGracePeriodNs = 100'000'000;
  const Deadline earliest = Deadline::after_ns(kGracePeriodNs);
  return deadline.at_ns > earliest.at_ns ? deadline : earliest;
}

}  // namespace gdaki::detail
