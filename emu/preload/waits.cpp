// The waits that the simulator must be told of. Those that block in the kernel it sees for itself.
#include <sched.h>

#include <cstdlib>
#include <ctime>

#include "emu/preload/channel.hpp"
#include "emu/preload/real.hpp"

using namespace verbatim::preload;

namespace {

constexpr std::uint64_t kNanosecondsPerSecond = 1'000'000'000;

bool clock_is_simulated() { return may_park() && std::getenv(verbatim::protocol::kClockVariable) != nullptr; }

}  // namespace

VERBATIM_EXPORT int sched_yield() {
  if (!may_park()) return VERBATIM_REAL(sched_yield)();
  call(request(Call::kYield));
  return 0;
}

VERBATIM_EXPORT int clock_gettime(clockid_t clock, timespec* time) {
  if (clock != CLOCK_MONOTONIC || !clock_is_simulated()) return VERBATIM_REAL(clock_gettime)(clock, time);
  const std::uint64_t now = call(request(Call::kClock)).values[0];
  *time = {static_cast<time_t>(now / kNanosecondsPerSecond), static_cast<long>(now % kNanosecondsPerSecond)};
  return 0;
}

VERBATIM_EXPORT int nanosleep(const timespec* span, timespec* left) {
  if (!clock_is_simulated()) return VERBATIM_REAL(nanosleep)(span, left);
  call(request(Call::kSleep, static_cast<std::uint64_t>(span->tv_sec) * kNanosecondsPerSecond +
                                 static_cast<std::uint64_t>(span->tv_nsec)));
  return 0;
}
