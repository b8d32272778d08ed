// Run with --clock simulated.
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

// An hour that any time limit would catch, if it were real. The counter runs at 2 GHz.
void agree() {
  timeval before{};
  timeval after{};
  gettimeofday(&before, nullptr);
  const Clock::time_point start = Clock::now();
  const std::uint64_t cycles = __rdtsc();
  std::this_thread::sleep_for(1h);
  unsigned processor = 0;
  CHECK((__rdtscp(&processor) - cycles) / 2000 == std::uint64_t{1h / 1us});
  CHECK((Clock::now() - start) / 1us == 1h / 1us);
  gettimeofday(&after, nullptr);
  CHECK(after.tv_sec - before.tv_sec == 1h / 1s);
}

sigjmp_buf recovery;

void signals_and_children() {
  sigset_t all;
  sigfillset(&all);
  std::thread([&] { CHECK(pthread_sigmask(SIG_BLOCK, &all, nullptr) == 0 && __rdtsc() > 0); }).join();
  std::signal(SIGSEGV, [](int /*signal*/) { siglongjmp(recovery, 1); });
  auto* const guard =
      static_cast<volatile char*>(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (sigsetjmp(recovery, 1) == 0) {
    *guard = 1;
    CHECK(false);
  }
  const std::uint64_t cycles = __rdtsc();
  CHECK(std::system("sleep 100") == 0 && (__rdtsc() - cycles) / 2'000'000'000 == 100);
}

void deadlines() {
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
  return run_case(
      argc, argv,
      {{"agree", agree}, {"signals_and_children", signals_and_children}, {"deadlines", deadlines}});
}
