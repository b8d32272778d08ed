// Hooks the calls by which a thread shows that it is waiting: sched_yield, repeated polls of a CQ and, in
// built-in ranks, sleeps. Such a thread blocks in the simulator, so that simulated time can advance. A
// built-in rank is a process that runs Verbatim's own rank program (rank/).
#include "emu/preload/process/waits.hpp"

#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <span>
#include <utility>

#include "emu/preload/channel.hpp"
#include "emu/preload/real.hpp"

using namespace verbatim::preload;

namespace {

constexpr std::uint64_t kNanosecondsPerSecond = 1'000'000'000;

// Whether CLOCK_MONOTONIC and nanosleep follow simulated time, as they do in a built-in rank that has begun
// to use the hardware. Other programs get simulated time only from `--clock simulated` (emu/preload/clock/).
bool is_clock_simulated() {
  return can_wait_in_simulator() && std::getenv(verbatim::protocol::kClockVariable) != nullptr;
}

// This many polls of a CQ in a row count as a wait. The number doubles after each wait in which the hardware
// wrote nothing, so that a thread which also has other work loses little time. Both bounds are arbitrary.
constexpr std::uint64_t kMinPollsPerWait = 32;
constexpr std::uint64_t kMaxPollsPerWait = 1 << 16;

std::atomic<std::uintptr_t> mlx5_code_start;
std::atomic<std::uintptr_t> mlx5_code_bytes;
thread_local std::uint64_t consecutive_polls = 0;
thread_local std::uint64_t polls_per_wait = kMinPollsPerWait;
thread_local std::uint64_t call_count_at_last_poll = 0;

// A callback for dl_iterate_phdr, which stops at the first result that is not zero.
int record_if_mlx5(dl_phdr_info* library, std::size_t /*size*/, void* /*unused*/) {
  if (std::strstr(library->dlpi_name, "libmlx5") == nullptr) return 0;
  for (const auto& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
    mlx5_code_start = library->dlpi_addr + segment.p_vaddr;
    mlx5_code_bytes = segment.p_memsz;
  }
  return 1;
}

// Counts one poll of a CQ. If there have been enough in a row, the thread blocks in the simulator.
void count_poll_and_maybe_wait() {
  // Any call to the simulator, including the one below, restarts the count.
  if (call_count_at_last_poll != thread_call_count()) consecutive_polls = 0;
  call_count_at_last_poll = thread_call_count();
  ++consecutive_polls;
  if (consecutive_polls < polls_per_wait || !can_wait_in_simulator()) return;
  const bool hardware_has_written =
      verbatim_spin(consecutive_polls * verbatim::protocol::kPollCostNanoseconds);
  polls_per_wait = hardware_has_written ? kMinPollsPerWait : std::min(2 * polls_per_wait, kMaxPollsPerWait);
}

decltype(&clock_gettime) real_clock_gettime = nullptr;
__attribute__((constructor)) void find_real_clock_gettime() {
  real_clock_gettime = VERBATIM_REAL(clock_gettime);
}

}  // namespace

void verbatim::preload::locate_mlx5_provider() { dl_iterate_phdr(&record_if_mlx5, nullptr); }

ssize_t verbatim::preload::yield_if_socket_polling(ssize_t result) {
  // After this many calls in a row that fail with EAGAIN, the thread counts as busy-waiting. The number is
  // arbitrary.
  constexpr unsigned kEmptyCallsBeforeYield = 8;
  thread_local unsigned empty_calls = 0;
  empty_calls = result < 0 && errno == EAGAIN ? empty_calls + 1 : 0;
  if (empty_calls >= kEmptyCallsBeforeYield && can_wait_in_simulator()) {
    empty_calls = 0;
    VERBATIM_REAL(sched_yield)();
  }
  return result;
}

VERBATIM_EXPORT int accept(int socket, sockaddr* address, socklen_t* size) {
  return static_cast<int>(yield_if_socket_polling(VERBATIM_REAL(accept)(socket, address, size)));
}

// libmlx5 takes a spin lock around each poll and each post. That lock is the only visible sign of a loop over
// ibv_poll_cq.
VERBATIM_EXPORT int pthread_spin_unlock(pthread_spinlock_t* lock) {
  const int result = VERBATIM_REAL(pthread_spin_unlock)(lock);
  const auto caller = std::bit_cast<std::uintptr_t>(__builtin_return_address(0));
  // For a caller below libmlx5's code, the unsigned difference wraps around and fails the test.
  const bool is_called_by_mlx5 = caller - mlx5_code_start < mlx5_code_bytes;
  if (is_called_by_mlx5) count_poll_and_maybe_wait();
  return result;
}

VERBATIM_EXPORT int sched_yield() {
  if (!can_wait_in_simulator()) return VERBATIM_REAL(sched_yield)();
  call_simulator(make_request(Call::kYield));
  return 0;
}

// This hook must never call dlsym. Some allocators, including that of clang's ASan, read the clock, and dlsym
// calls the allocator to free its last error message.
VERBATIM_EXPORT int clock_gettime(clockid_t clock, timespec* time) {
  if (clock != CLOCK_MONOTONIC || !is_clock_simulated()) {
    return real_clock_gettime != nullptr ? real_clock_gettime(clock, time)
                                         : static_cast<int>(syscall(SYS_clock_gettime, clock, time));
  }
  const std::uint64_t now = call_simulator(make_request(Call::kReadClock)).values[0];
  *time = {static_cast<time_t>(now / kNanosecondsPerSecond), static_cast<long>(now % kNanosecondsPerSecond)};
  return 0;
}

VERBATIM_EXPORT int nanosleep(const timespec* duration, timespec* remaining) {
  if (!is_clock_simulated()) return VERBATIM_REAL(nanosleep)(duration, remaining);
  call_simulator(
      make_request(Call::kSleep, static_cast<std::uint64_t>(duration->tv_sec) * kNanosecondsPerSecond +
                                     static_cast<std::uint64_t>(duration->tv_nsec)));
  return 0;
}
