#include "emu/supervisor/simulated_clock.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <atomic>
#include <fstream>

#include "emu/sim/descriptor.hpp"

namespace verbatim::supervisor {
namespace {

constexpr auto kReactionTime = 200us;  // of CPU time
constexpr auto kLongestWatch = 2s;     // for a kernel that reports none

// Programs take the speed of rdtsc from either of two lines.
void write_cpu_info(const std::filesystem::path& file) {
  std::ifstream real("/proc/cpuinfo");
  std::ofstream copy(file);
  for (std::string line; std::getline(real, line); copy << line << '\n') {
    if (line.starts_with("cpu MHz"))
      line = fmt::format("cpu MHz\t\t: {}000.000", protocol::kCyclesPerNanosecond);
    if (line.starts_with("model name") && line.find('@') != std::string::npos)
      line = fmt::format("{}@ {}.00GHz", line.substr(0, line.find('@')), protocol::kCyclesPerNanosecond);
  }
  checked(copy.flush() ? chmod(file.c_str(), 0444) : -1, "write " + file.string());
}

// In whole seconds, so that readings round alike in every run.
template <class Clock>
std::uint64_t epoch_of() {
  return static_cast<std::uint64_t>(
      std::chrono::floor<std::chrono::seconds>(Clock::now().time_since_epoch()) / 1ns);
}

}  // namespace

SimulatedClock::SimulatedClock(const std::filesystem::path& directory) {
  write_cpu_info(directory / protocol::kCpuInfoName);
  const std::string path = directory / protocol::kClockFileName;
  const Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0400));
  checked(ftruncate(file.get(), sizeof(protocol::ClockFile)), "write " + path);
  fchmod(file.get(), 0444);
  void* const page =
      mmap(nullptr, sizeof(protocol::ClockFile), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  checked(page != MAP_FAILED ? 0 : -1, "map " + path);
  file_ = {static_cast<protocol::ClockFile*>(page),
           [](void* mapped) { munmap(mapped, sizeof(protocol::ClockFile)); }};
  *file_ = {0, epoch_of<std::chrono::steady_clock>(), epoch_of<std::chrono::system_clock>()};
}

void SimulatedClock::show(Time now) {
  std::atomic_ref(file_->now).store(static_cast<std::uint64_t>(now / 1ns));
}

// The kernel adds to a running thread's CPU time only now and then, so the first rise may be from before the
// stimulus, unless the thread slept until then. What comes on top of it is not.
bool SimulatedClock::has_settled(const ThreadActivity& thread, std::uint64_t stimuli, bool woken) {
  const Watch anew{stimuli, thread.cpu_time, woken ? std::optional(thread.cpu_time) : std::nullopt,
                   std::chrono::steady_clock::now()};
  Watch& watch = watches_.try_emplace(thread.thread, anew).first->second;
  if (watch.stimuli != stimuli) watch = anew;
  if (!watch.fresh && thread.cpu_time != watch.stale) watch.fresh = thread.cpu_time;
  if (thread.cpu_time == 0ns) return anew.since > watch.since + kLongestWatch;
  return thread.cpu_time - watch.fresh.value_or(thread.cpu_time) >= kReactionTime;
}

}  // namespace verbatim::supervisor
