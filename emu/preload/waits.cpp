// The waits that the simulator must be told of. Those that block in the kernel it sees for itself.
#include "emu/preload/waits.hpp"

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

bool clock_is_simulated() { return may_park() && std::getenv(verbatim::protocol::kClockVariable) != nullptr; }

// So many polls in a row make a wait. While waits bring no news the number doubles, so that a thread which
// also has other things to do loses little time.
constexpr std::uint64_t kFewestPolls = 32;
constexpr std::uint64_t kMostPolls = 1 << 16;

std::atomic<std::uintptr_t> provider_start;
std::atomic<std::uintptr_t> provider_size;
thread_local std::uint64_t polls = 0;
thread_local std::uint64_t polls_to_wait = kFewestPolls;
thread_local std::uint64_t calls_seen = 0;

int note_provider(dl_phdr_info* library, std::size_t /*size*/, void* /*unused*/) {
  if (std::strstr(library->dlpi_name, "libmlx5") == nullptr) return 0;
  for (const auto& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
    provider_start = library->dlpi_addr + segment.p_vaddr;
    provider_size = segment.p_memsz;
  }
  return 1;
}

void count_poll() {
  if (std::exchange(calls_seen, calls_made()) != calls_made()) polls = 0;
  if (++polls < polls_to_wait || !may_park()) return;
  polls_to_wait = verbatim_spin(polls * verbatim::protocol::kLookNanoseconds)
                      ? kFewestPolls
                      : std::min(2 * polls_to_wait, kMostPolls);
}

decltype(&clock_gettime) real_clock = nullptr;
__attribute__((constructor)) void find_real_clock() { real_clock = VERBATIM_REAL(clock_gettime); }

}  // namespace

void verbatim::preload::find_provider() { dl_iterate_phdr(&note_provider, nullptr); }

ssize_t verbatim::preload::note_socket_call(ssize_t result) {
  constexpr unsigned kEmptyCallsBeforeYield = 8;
  thread_local unsigned empty_calls = 0;
  empty_calls = result < 0 && errno == EAGAIN ? empty_calls + 1 : 0;
  if (empty_calls >= kEmptyCallsBeforeYield && may_park()) {
    empty_calls = 0;
    VERBATIM_REAL(sched_yield)();
  }
  return result;
}

VERBATIM_EXPORT int accept(int socket, sockaddr* address, socklen_t* size) {
  return static_cast<int>(note_socket_call(VERBATIM_REAL(accept)(socket, address, size)));
}

// libmlx5 takes a spin lock around each poll and each post, which is the only sign that a loop over
// ibv_poll_cq gives of itself.
VERBATIM_EXPORT int pthread_spin_unlock(pthread_spinlock_t* lock) {
  const int result = VERBATIM_REAL(pthread_spin_unlock)(lock);
  if (std::bit_cast<std::uintptr_t>(__builtin_return_address(0)) - provider_start < provider_size)
    count_poll();
  return result;
}

VERBATIM_EXPORT int sched_yield() {
  if (!may_park()) return VERBATIM_REAL(sched_yield)();
  call(request(Call::kYield));
  return 0;
}

// Allocators read the clock, clang's ASan among them, even while dlsym frees its last message. So this one
// never looks the real one up.
VERBATIM_EXPORT int clock_gettime(clockid_t clock, timespec* time) {
  if (clock != CLOCK_MONOTONIC || !clock_is_simulated()) {
    return real_clock != nullptr ? real_clock(clock, time)
                                 : static_cast<int>(syscall(SYS_clock_gettime, clock, time));
  }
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
