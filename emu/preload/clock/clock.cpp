// The C library's clocks, sleeps and deadlines. A process reads the simulator's time from a shared page and
// runs a little ahead of it, so that most readings need no call. Timeouts of poll and the like, and timers,
// stay on the wall clock.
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

constexpr std::int64_t kSecond = 1'000'000'000;
// How far ahead a process may run: an eighth of the time for which nothing has happened, within these bounds.
constexpr std::uint64_t kShortestLead = 200;
constexpr std::uint64_t kLongestLead = 200'000;

pthread_once_t started = PTHREAD_ONCE_INIT;
protocol::ClockFile* file = nullptr;
std::atomic<std::uint64_t> quiet_since;
std::atomic<std::uint64_t> caught_up_at;

void start() {
  std::array<char, 256> path{};
  std::snprintf(path.data(), path.size(), "%s/%s",
                verbatim_directory() != nullptr ? verbatim_directory() : "", protocol::kClockFileName);
  // Not through the hooks of a sanitizer, which may be what is asking for the time.
  const long descriptor = syscall(SYS_open, path.data(), O_RDONLY | O_CLOEXEC);
  const long page = syscall(SYS_mmap, nullptr, sizeof *file, PROT_READ, MAP_SHARED, descriptor, 0);
  syscall(SYS_close, descriptor);
  if (page == -1) {
    std::fprintf(
        stderr,
        "verbatim: process %d has the simulated clock but no simulator; start it with `verbatim exec`\n",
        getpid());
    _exit(125);
  }
  file = std::bit_cast<protocol::ClockFile*>(page);
  trap_timestamp_counter();
}

__attribute__((constructor)) void on_load() {
  pthread_once(&started, &start);
  trap_timestamp_counter();
}

std::uint64_t simulator_time() {
  pthread_once(&started, &start);
  return std::atomic_ref(file->now).load();
}

bool is_realtime(clockid_t clock) {
  return clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE || clock == CLOCK_TAI;
}

bool is_simulated(clockid_t clock) {
  return is_realtime(clock) || clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_RAW ||
         clock == CLOCK_MONOTONIC_COARSE || clock == CLOCK_BOOTTIME;
}

std::int64_t read(clockid_t clock) {
  const std::uint64_t now = read_clock();
  return static_cast<std::int64_t>(now + (is_realtime(clock) ? file->realtime_epoch : file->monotonic_epoch));
}

// Some centuries stand for ever.
std::int64_t count_of(const timespec& time) {
  return std::clamp<std::int64_t>(time.tv_sec, 0, INT64_MAX / kSecond / 2) * kSecond + time.tv_nsec;
}
timespec time_of(std::int64_t count) { return {count / kSecond, count % kSecond}; }

void sleep_for(std::int64_t span) {
  const std::uint64_t end = read_clock() + static_cast<std::uint64_t>(std::max<std::int64_t>(span, 0));
  for (std::uint64_t now = 0; (now = simulator_time()) < end;) call(request(Call::kSleep, end - now));
}

// The kernel's deadline that is as far off.
timespec on_the_wall(clockid_t clock, const timespec& deadline) {
  timespec wall{};
  syscall(SYS_clock_gettime, clock, &wall);
  return time_of(count_of(wall) + std::max<std::int64_t>(count_of(deadline) - read(clock), 0));
}

}  // namespace

std::uint64_t monotonic_epoch() { return file->monotonic_epoch; }

std::uint64_t read_clock() {
  const std::uint64_t now = simulator_time();
  const std::atomic_ref shown(*verbatim_shown_time());
  std::uint64_t time = shown;
  for (std::uint64_t last = time;
       !shown.compare_exchange_weak(last, time = std::max(last, now) + protocol::kLookNanoseconds);) {
  }
  if (caught_up_at.exchange(now) != now) quiet_since = now;
  if (time - now >
      std::clamp((now - std::min<std::uint64_t>(now, quiet_since)) / 8, kShortestLead, kLongestLead)) {
    if (verbatim_spin(0)) quiet_since = time;
    caught_up_at = simulator_time();
  }
  return time;
}

}  // namespace verbatim::preload

using namespace verbatim::preload;

VERBATIM_EXPORT int clock_gettime(clockid_t clock, timespec* time) {
  if (!is_simulated(clock)) return static_cast<int>(syscall(SYS_clock_gettime, clock, time));
  *time = time_of(read(clock));
  return 0;
}

VERBATIM_EXPORT int gettimeofday(timeval* time, void* zone) {
  const timespec now = time_of(read(CLOCK_REALTIME));
  if (zone != nullptr) *static_cast<struct timezone*>(zone) = {};
  // The header promises the compiler that it is not null; the manual does not.
  if (timeval* const volatile given = time; given != nullptr) *time = {now.tv_sec, now.tv_nsec / 1000};
  return 0;
}

VERBATIM_EXPORT time_t time(time_t* copy) {
  const time_t now = read(CLOCK_REALTIME) / kSecond;
  if (copy != nullptr) *copy = now;
  return now;
}

VERBATIM_EXPORT int timespec_get(timespec* time, int base) {
  return base == TIME_UTC && clock_gettime(CLOCK_REALTIME, time) == 0 ? base : 0;
}

VERBATIM_EXPORT int clock_nanosleep(clockid_t clock, int flags, const timespec* time, timespec* left) {
  if (!is_simulated(clock) || time->tv_sec < 0 || time->tv_nsec < 0 || time->tv_nsec >= kSecond)
    return VERBATIM_REAL(clock_nanosleep)(clock, flags, time, left);
  sleep_for(count_of(*time) - ((flags & TIMER_ABSTIME) != 0 ? read(clock) : 0));
  return 0;
}

VERBATIM_EXPORT int nanosleep(const timespec* span, timespec* left) {
  const int error = clock_nanosleep(CLOCK_MONOTONIC, 0, span, left);
  if (error != 0) errno = error;
  return error != 0 ? -1 : 0;
}

VERBATIM_EXPORT int usleep(useconds_t microseconds) {
  sleep_for(std::int64_t{microseconds} * 1000);
  return 0;
}

VERBATIM_EXPORT unsigned sleep(unsigned seconds) {
  sleep_for(seconds * kSecond);
  return 0;
}

VERBATIM_EXPORT int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                                           const timespec* deadline) {
  const timespec wall = on_the_wall(clock, *deadline);
  return VERBATIM_REAL(pthread_cond_clockwait)(condition, mutex, clock, &wall);
}

// The condition does not tell its clock, but the two lie decades apart.
VERBATIM_EXPORT int pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex,
                                           const timespec* deadline) {
  const bool realtime = count_of(*deadline) > read(CLOCK_REALTIME) / 2 + read(CLOCK_MONOTONIC) / 2;
  return pthread_cond_clockwait(condition, mutex, realtime ? CLOCK_REALTIME : CLOCK_MONOTONIC, deadline);
}

VERBATIM_EXPORT int sem_clockwait(sem_t* semaphore, clockid_t clock, const timespec* deadline) {
  const timespec wall = on_the_wall(clock, *deadline);
  return VERBATIM_REAL(sem_clockwait)(semaphore, clock, &wall);
}

VERBATIM_EXPORT int sem_timedwait(sem_t* semaphore, const timespec* deadline) {
  return sem_clockwait(semaphore, CLOCK_REALTIME, deadline);
}

VERBATIM_EXPORT int pthread_mutex_clocklock(pthread_mutex_t* mutex, clockid_t clock,
                                            const timespec* deadline) {
  const timespec wall = on_the_wall(clock, *deadline);
  return VERBATIM_REAL(pthread_mutex_clocklock)(mutex, clock, &wall);
}

VERBATIM_EXPORT int pthread_mutex_timedlock(pthread_mutex_t* mutex, const timespec* deadline) {
  return pthread_mutex_clocklock(mutex, CLOCK_REALTIME, deadline);
}
