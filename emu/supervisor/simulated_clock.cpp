#include "emu/supervisor/simulated_clock.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <atomic>
#include <fstream>

#include "emu/sim/file_descriptor.hpp"

namespace verbatim::supervisor {
namespace {

// The CPU time that a running thread gets to react to a stimulus (a write or an event from the hardware, or a
// reply) before the simulated clock moves on. A larger value lets slower threads react in time, but makes the
// run slower.
constexpr auto kReactionCpuTime = 200us;
// On a kernel that does not report CPU time, a thread gets this much wall time instead.
constexpr auto kReactionWallTime = 2s;

// Copies /proc/cpuinfo with the simulated frequency of rdtsc, which programs take from either of two lines.
void write_cpu_info(const std::filesystem::path& file) {
  std::ifstream original("/proc/cpuinfo");
  std::ofstream copy(file);
  for (std::string line; std::getline(original, line);) {
    if (line.starts_with("cpu MHz"))
      line = fmt::format("cpu MHz\t\t: {}000.000", protocol::kCyclesPerNanosecond);
    if (line.starts_with("model name") && line.find('@') != std::string::npos)
      line = fmt::format("{}@ {}.00GHz", line.substr(0, line.find('@')), protocol::kCyclesPerNanosecond);
    copy << line << '\n';
  }
  throw_if_failed(copy.flush() ? chmod(file.c_str(), 0444) : -1, "write " + file.string());
}

// The reading is rounded down to a whole second, so that simulated readings round alike in every run.
template <class Clock>
std::uint64_t read_epoch_ns() {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(Clock::now().time_since_epoch());
  return static_cast<std::uint64_t>(seconds / 1ns);
}

}  // namespace

SimulatedClock::SimulatedClock(const std::filesystem::path& directory) {
  constexpr std::size_t kFileBytes = sizeof(protocol::ClockFile);
  write_cpu_info(directory / protocol::kCpuInfoFileName);
  const std::string path = directory / protocol::kClockFileName;
  const FileDescriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0400));
  throw_if_failed(ftruncate(file.get(), kFileBytes), "write " + path);
  fchmod(file.get(), 0444);
  void* const page = mmap(nullptr, kFileBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  throw_if_failed(page != MAP_FAILED ? 0 : -1, "map " + path);
  page_ = {static_cast<protocol::ClockFile*>(page), [](void* mapped) { munmap(mapped, kFileBytes); }};
  *page_ = {.now_ns = 0,
            .monotonic_epoch_ns = read_epoch_ns<std::chrono::steady_clock>(),
            .realtime_epoch_ns = read_epoch_ns<std::chrono::system_clock>()};
}

void SimulatedClock::publish(Time now) {
  std::atomic_ref(page_->now_ns).store(static_cast<std::uint64_t>(now / 1ns));
}

// The kernel updates a running thread's CPU time only now and then. So the first increase after a stimulus
// may be time that was spent before it, and the measurement starts from that increase. A thread that slept
// until the stimulus has an up-to-date reading from the start.
bool SimulatedClock::has_had_time_to_react(const ThreadActivity& thread, std::uint64_t stimulus_count,
                                           bool was_woken_by_reply) {
  const auto wall_now = std::chrono::steady_clock::now();
  const auto [entry, is_new] = reaction_timers_.try_emplace(thread.thread);
  ReactionTimer& timer = entry->second;
  if (is_new || timer.stimulus_count != stimulus_count) {
    timer = {.stimulus_count = stimulus_count,
             .first_reading = thread.cpu_time,
             .baseline = was_woken_by_reply ? std::optional(thread.cpu_time) : std::nullopt,
             .started_at = wall_now};
  }
  if (!timer.baseline && thread.cpu_time != timer.first_reading) timer.baseline = thread.cpu_time;
  if (thread.cpu_time == 0ns) return wall_now > timer.started_at + kReactionWallTime;
  return timer.baseline && thread.cpu_time - *timer.baseline >= kReactionCpuTime;
}

}  // namespace verbatim::supervisor
