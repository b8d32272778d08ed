// Implements `--clock simulated` by hooking libc's clocks, sleeps and timed waits. A process reads the
// simulator's time from a shared page, and may run a little ahead of that time, so that most readings need no
// call to the simulator. Timers, and the timeouts of poll and similar calls, stay on the wall clock.
#include "emu/preload/clock/clock.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <ctime>

#include "emu/preload/channel.hpp"
#include "emu/preload/real.hpp"

namespace verbatim::preload {
namespace {

constexpr std::int64_t kNanosecondsPerSecond = 1'000'000'000;
// A process's lead is how far its clock is ahead of the simulator's. When the lead grows too large, the
// process waits for the simulator. The limit is an eighth of the time since quiet_since_ns, within these
// bounds. So a process that only watches the clock makes few calls, and a busy one stays close to the
// simulator. The exact fraction and bounds are arbitrary.
constexpr std::uint64_t kMinLeadNanoseconds = 200;
constexpr std::uint64_t kMaxLeadNanoseconds = 200'000;

pthread_once_t initialized = PTHREAD_ONCE_INIT;
protocol::ClockFile* clock_file = nullptr;
// Since this simulated time, the hardware has not written to the process, and time has advanced only because
// the process kept reading the clock.
std::atomic<std::uint64_t> quiet_since_ns;
// The simulator's time when the process last read it.
std::atomic<std::uint64_t> last_simulator_time_ns;

void initialize() {
  std::array<char, 256> path{};
  std::snprintf(path.data(), path.size(), "%s/%s",
                verbatim_directory() != nullptr ? verbatim_directory() : "", protocol::kClockFileName);
  // These are raw system calls, because the caller may be a sanitizer, which hooks open and mmap.
  const long descriptor = syscall(SYS_open, path.data(), O_RDONLY | O_CLOEXEC);
  const long page = syscall(SYS_mmap, nullptr, sizeof *clock_file, PROT_READ, MAP_SHARED, descriptor, 0);
  syscall(SYS_close, descriptor);
  if (page == -1) {
    std::fprintf(
        stderr,
        "verbatim: process %d has the simulated clock but no simulator; start it with `verbatim exec`\n",
        getpid());
    _exit(kNoSimulatorExitStatus);
  }
  clock_file = std::bit_cast<protocol::ClockFile*>(page);
  trap_timestamp_counter();
}

__attribute__((constructor)) void on_load() {
  pthread_once(&initialized, &initialize);
  // If a clock was read before this constructor, other code may have replaced the SIGSEGV handler since.
  trap_timestamp_counter();
}

std::uint64_t simulator_time_ns() {
  pthread_once(&initialized, &initialize);
  return std::atomic_ref(clock_file->now_ns).load();
}

bool is_realtime(clockid_t clock) {
  return clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE || clock == CLOCK_TAI;
}

bool is_simulated(clockid_t clock) {
  return is_realtime(clock) || clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_RAW ||
         clock == CLOCK_MONOTONIC_COARSE || clock == CLOCK_BOOTTIME;
}

std::int64_t read_clock_ns(clockid_t clock) {
  const std::uint64_t now = read_simulated_ns();
  return static_cast<std::int64_t>(
      now + (is_realtime(clock) ? clock_file->realtime_epoch_ns : clock_file->monotonic_epoch_ns));
}

// A time that would overflow is clamped to about 146 years, which serves as for ever.
std::int64_t to_nanoseconds(const timespec& time) {
  constexpr std::int64_t kMaxSeconds = INT64_MAX / kNanosecondsPerSecond / 2;
  return std::clamp<std::int64_t>(time.tv_sec, 0, kMaxSeconds) * kNanosecondsPerSecond + time.tv_nsec;
}
bool is_valid(const timespec& time) {
  return time.tv_sec >= 0 && time.tv_nsec >= 0 && time.tv_nsec < kNanosecondsPerSecond;
}
timespec to_timespec(std::int64_t nanoseconds) {
  return {nanoseconds / kNanosecondsPerSecond, nanoseconds % kNanosecondsPerSecond};
}

void sleep_for(std::int64_t nanoseconds) {
  const std::uint64_t end =
      read_simulated_ns() + static_cast<std::uint64_t>(std::max<std::int64_t>(nanoseconds, 0));
  for (std::uint64_t now = simulator_time_ns(); now < end; now = simulator_time_ns())
    call_simulator(make_request(Call::kSleep, end - now));
}

// Charges the process for one reading of the clock, and returns the process's new time.
std::uint64_t advance_process_time(std::uint64_t simulator_now) {
  const std::atomic_ref process_time(*verbatim_latest_clock_reading());
  std::uint64_t previous = process_time;
  while (true) {
    const std::uint64_t next = std::max(previous, simulator_now) + protocol::kPollCostNanoseconds;
    if (process_time.compare_exchange_weak(previous, next)) return next;
  }
}

// Converts a deadline in simulated time into one that is equally far off in wall time.
timespec to_wall_clock_deadline(clockid_t clock, const timespec& deadline) {
  timespec wall{};
  syscall(SYS_clock_gettime, clock, &wall);
  return to_timespec(to_nanoseconds(wall) +
                     std::max<std::int64_t>(to_nanoseconds(deadline) - read_clock_ns(clock), 0));
}

}  // namespace

std::uint64_t monotonic_epoch_ns() { return clock_file->monotonic_epoch_ns; }

std::uint64_t read_simulated_ns() {
  const std::uint64_t simulator_now = simulator_time_ns();
  const std::uint64_t process_now = advance_process_time(simulator_now);
  // If the simulator's time has changed outside the wait below, the process has waited for something other
  // than the clock, which ends the quiet period.
  if (last_simulator_time_ns.exchange(simulator_now) != simulator_now) quiet_since_ns = simulator_now;
  const std::uint64_t quiet_ns = simulator_now - std::min<std::uint64_t>(simulator_now, quiet_since_ns);
  const std::uint64_t allowed_lead_ns = std::clamp(quiet_ns / 8, kMinLeadNanoseconds, kMaxLeadNanoseconds);
  if (process_now - simulator_now > allowed_lead_ns) {
    const bool hardware_has_written = verbatim_spin(/*nanoseconds=*/0);
    if (hardware_has_written) quiet_since_ns = process_now;
    last_simulator_time_ns = simulator_time_ns();
  }
  return process_now;
}

}  // namespace verbatim::preload

using namespace verbatim::preload;

VERBATIM_EXPORT int clock_gettime(clockid_t clock, timespec* time) {
  if (!is_simulated(clock)) return static_cast<int>(syscall(SYS_clock_gettime, clock, time));
  *time = to_timespec(read_clock_ns(clock));
  return 0;
}

VERBATIM_EXPORT int gettimeofday(timeval* time, void* zone) {
  const timespec now = to_timespec(read_clock_ns(CLOCK_REALTIME));
  if (zone != nullptr) *static_cast<struct timezone*>(zone) = {};
  // libc's header declares `time` as never null, but the manual allows null. `volatile` keeps the compiler
  // from removing the test.
  if (timeval* const volatile checked = time; checked != nullptr) *time = {now.tv_sec, now.tv_nsec / 1000};
  return 0;
}

VERBATIM_EXPORT time_t time(time_t* result) {
  const time_t now = read_clock_ns(CLOCK_REALTIME) / kNanosecondsPerSecond;
  if (result != nullptr) *result = now;
  return now;
}

VERBATIM_EXPORT int timespec_get(timespec* time, int base) {
  return base == TIME_UTC && clock_gettime(CLOCK_REALTIME, time) == 0 ? base : 0;
}

VERBATIM_EXPORT int clock_nanosleep(clockid_t clock, int flags, const timespec* time, timespec* remaining) {
  if (!is_simulated(clock) || !is_valid(*time))
    return VERBATIM_REAL(clock_nanosleep)(clock, flags, time, remaining);
  const bool is_deadline = (flags & TIMER_ABSTIME) != 0;
  sleep_for(is_deadline ? to_nanoseconds(*time) - read_clock_ns(clock) : to_nanoseconds(*time));
  return 0;
}

VERBATIM_EXPORT int nanosleep(const timespec* duration, timespec* remaining) {
  const int error = clock_nanosleep(CLOCK_MONOTONIC, 0, duration, remaining);
  if (error != 0) errno = error;
  return error != 0 ? -1 : 0;
}

VERBATIM_EXPORT int usleep(useconds_t microseconds) {
  sleep_for(std::int64_t{microseconds} * 1000);
  return 0;
}

VERBATIM_EXPORT unsigned sleep(unsigned seconds) {
  sleep_for(seconds * kNanosecondsPerSecond);
  return 0;
}

VERBATIM_EXPORT int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                                           const timespec* deadline) {
  const timespec wall = to_wall_clock_deadline(clock, *deadline);
  return VERBATIM_REAL(pthread_cond_clockwait)(condition, mutex, clock, &wall);
}

// There is no way to ask a condition variable for its clock. CLOCK_REALTIME and CLOCK_MONOTONIC are decades
// apart, so the deadline is taken to be on the clock whose reading is nearer to it.
VERBATIM_EXPORT int pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex,
                                           const timespec* deadline) {
  const bool is_realtime_deadline =
      to_nanoseconds(*deadline) > read_clock_ns(CLOCK_REALTIME) / 2 + read_clock_ns(CLOCK_MONOTONIC) / 2;
  return pthread_cond_clockwait(condition, mutex, is_realtime_deadline ? CLOCK_REALTIME : CLOCK_MONOTONIC,
                                deadline);
}

VERBATIM_EXPORT int sem_clockwait(sem_t* semaphore, clockid_t clock, const timespec* deadline) {
  const timespec wall = to_wall_clock_deadline(clock, *deadline);
  return VERBATIM_REAL(sem_clockwait)(semaphore, clock, &wall);
}

VERBATIM_EXPORT int sem_timedwait(sem_t* semaphore, const timespec* deadline) {
  return sem_clockwait(semaphore, CLOCK_REALTIME, deadline);
}

VERBATIM_EXPORT int pthread_mutex_clocklock(pthread_mutex_t* mutex, clockid_t clock,
                                            const timespec* deadline) {
  const timespec wall = to_wall_clock_deadline(clock, *deadline);
  return VERBATIM_REAL(pthread_mutex_clocklock)(mutex, clock, &wall);
}

VERBATIM_EXPORT int pthread_mutex_timedlock(pthread_mutex_t* mutex, const timespec* deadline) {
  return pthread_mutex_clocklock(mutex, CLOCK_REALTIME, deadline);
}
