// How long a call may wait. Every call that waits takes one of these as its last argument.
#pragma once

#include <cstdint>

#ifdef __CUDA_ARCH__
#include "device/detail/gpu_platform.hpp"
#else
#include "device/detail/host_platform.hpp"
#endif

namespace gdaki {

// The default. It reads no clock.
struct Forever {};

// A moment on the clock of the side that made it, a GPU's or the host's.
struct Deadline {
  std::uint64_t at_ns;

  GDAKI_INLINE static Deadline after_ns(std::uint64_t time) {
    const std::uint64_t now = detail::now_ns();
    return {time < UINT64_MAX - now ? now + time : UINT64_MAX};
  }
};

namespace detail {

// Repeats a step until it is no longer pending.
template <class Step>
GDAKI_INLINE Status complete(Forever /*unused*/, Step step) {
  Status status = Status::kPending;
  while ((status = step()) == Status::kPending) idle();
  return status;
}

template <class Step>
GDAKI_INLINE Status complete(Deadline deadline, Step step) {
  for (std::uint32_t turns = 0;; ++turns) {
    const Status status = step();
    if (status != Status::kPending) return status;
    if (now_ns() >= deadline.at_ns) return Status::kTimedOut;
    back_off(turns);
  }
}

// For a wait that depends only on other threads of this side, and from which there is no way back.
GDAKI_INLINE Forever with_grace(Forever limit) { return limit; }
GDAKI_INLINE Deadline with_grace(Deadline limit) {
  const Deadline least = Deadline::after_ns(100'000'000);
  return limit.at_ns > least.at_ns ? limit : least;
}

}  // namespace detail
}  // namespace gdaki
