// Test cases for a program's view of time. They must run under `--clock simulated`, with which a program's
// clocks and sleeps use simulated time instead of wall time.
#include <sys/mman.h>
#include <sys/time.h>
#include <x86intrin.h>

#include <chrono>
#include <condition_variable>
#include <csetjmp>
#include <csignal>
#include <thread>

#include "tests/programs/cases.hpp"

namespace verbatim::test {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// The simulated time stamp counter (TSC) runs at 2 GHz.
constexpr std::uint64_t kTscCyclesPerUs = 2000;
constexpr std::uint64_t kTscCyclesPerSecond = kTscCyclesPerUs * 1'000'000;

// All clocks advance by the length of a sleep. The test would time out if this hour were wall time.
void clocks_agree() {
  timeval before{};
  timeval after{};
  gettimeofday(&before, nullptr);
  const Clock::time_point start = Clock::now();
  const std::uint64_t start_cycles = __rdtsc();
  std::this_thread::sleep_for(1h);
  unsigned processor = 0;
  CHECK((__rdtscp(&processor) - start_cycles) / kTscCyclesPerUs == std::uint64_t{1h / 1us});
  CHECK((Clock::now() - start) / 1us == 1h / 1us);
  gettimeofday(&after, nullptr);
  CHECK(after.tv_sec - before.tv_sec == 1h / 1s);
}

sigjmp_buf after_segfault;

// Verbatim makes each read of the TSC trap with SIGSEGV, in order to supply the simulated value. That must
// work while signals are blocked, and must not disturb the program's own handler. A child process shares the
// simulated clock.
void tsc_works_with_signals_and_children() {
  sigset_t all_signals;
  sigfillset(&all_signals);
  std::thread([&] { CHECK(pthread_sigmask(SIG_BLOCK, &all_signals, nullptr) == 0 && __rdtsc() > 0); }).join();
  std::signal(SIGSEGV, [](int /*signal*/) { siglongjmp(after_segfault, 1); });
  auto* const protected_page =
      static_cast<volatile char*>(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (sigsetjmp(after_segfault, 1) == 0) {
    *protected_page = 1;
    CHECK(false);
  }
  const std::uint64_t start_cycles = __rdtsc();
  CHECK(std::system("sleep 100") == 0 && (__rdtsc() - start_cycles) / kTscCyclesPerSecond == 100);
}

// A timed wait lasts until its deadline, even when simulated time is far ahead of wall time.
void timed_wait_reaches_its_deadline() {
  std::this_thread::sleep_for(1h);
  std::mutex mutex;
  std::unique_lock lock(mutex);
  const Clock::time_point start = Clock::now();
  CHECK(!std::condition_variable().wait_for(lock, 50ms, [] { return false; }));
  CHECK(Clock::now() - start >= 50ms);
}

}  // namespace
}  // namespace verbatim::test

int main(int argc, char** argv) {
  using namespace verbatim::test;
  return run_case(argc, argv,
                  {{"clocks_agree", clocks_agree},
                   {"tsc_works_with_signals_and_children", tsc_works_with_signals_and_children},
                   {"timed_wait_reaches_its_deadline", timed_wait_reaches_its_deadline}});
}
