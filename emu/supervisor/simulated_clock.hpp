// The simulator's side of `--clock simulated`.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>

#include "emu/protocol/protocol.hpp"
#include "emu/sim/units.hpp"
#include "emu/supervisor/census.hpp"

namespace verbatim::supervisor {

class SimulatedClock {
 public:
  // Makes the files from which processes read the time and their CPU's speed.
  explicit SimulatedClock(const std::filesystem::path& directory);

  // The time of day at which the run began.
  std::chrono::nanoseconds epoch() const { return std::chrono::nanoseconds(file_->realtime_epoch); }
  void show(Time now);
  // Whether a running thread has had its chance to act on the last of its process's stimuli. If it has not
  // called since, it is taken to spin on memory. `woken` says that the stimulus ended a call of its own.
  bool has_settled(const ThreadActivity& thread, std::uint64_t stimuli, bool woken);
  void forget(pid_t thread) { watches_.erase(thread); }

 private:
  struct Watch {
    std::uint64_t stimuli;
    std::chrono::nanoseconds stale;
    std::optional<std::chrono::nanoseconds> fresh;
    std::chrono::steady_clock::time_point since;
  };

  std::shared_ptr<protocol::ClockFile> file_;
  std::map<pid_t, Watch> watches_;
};

}  // namespace verbatim::supervisor
