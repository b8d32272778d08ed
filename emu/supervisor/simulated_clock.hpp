// The simulator's side of `--clock simulated`, under which programs read simulated time from all their
// clocks. It publishes the time in a page that the processes map. It also judges whether a running thread is
// still reacting to an event, or is only spinning and need not hold the clock back.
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
  // Creates the files in `directory` from which processes read the time and their CPU's frequency.
  explicit SimulatedClock(const std::filesystem::path& directory);

  // Returns the time of day at which the run began.
  std::chrono::nanoseconds epoch() const { return std::chrono::nanoseconds(page_->realtime_epoch); }
  void publish(Time now);

  // Returns whether a running thread has had enough CPU time to react to its process's latest stimulus (see
  // Process::stimulus_count). A thread that has made no call by then is assumed to be spinning on memory.
  // `was_woken_by_reply` says that the thread slept in a call until that stimulus.
  bool has_had_time_to_react(const ThreadActivity& thread, std::uint64_t stimulus_count,
                             bool was_woken_by_reply);
  // Call this when a thread is seen asleep, so that its time is measured afresh when it runs again.
  void reset_reaction_timer(pid_t thread) { reaction_timers_.erase(thread); }

 private:
  // Measures one thread's CPU time since a stimulus.
  struct ReactionTimer {
    std::uint64_t stimulus_count;
    std::chrono::nanoseconds first_reading;            // may be out of date
    std::optional<std::chrono::nanoseconds> baseline;  // a reading that is known to be up to date
    std::chrono::steady_clock::time_point started_at;
  };

  std::shared_ptr<protocol::ClockFile> page_;
  std::map<pid_t, ReactionTimer> reaction_timers_;
};

}  // namespace verbatim::supervisor
