// Timers in simulated time. The simulator cannot cancel an event, but a Timer can be moved to an earlier
// time, and can be destroyed while it is set. For example, the warps of a process are destroyed when it
// exits.
#pragma once

#include <cstdint>
#include <vector>

#include "emu/sim/scheduler.hpp"

namespace verbatim::gpu {

class Timer;

// Schedules the events of all the timers of one GPU, and discards the events that are out of date.
class TimerService : public sim::Component {
 public:
  using Component::Component;

 private:
  friend class Timer;

  // The upper half of `event_tag` is the timer's index in timers_, and the lower half is the event's id.
  void on_event(std::uint64_t event_tag);

  std::vector<Timer*> timers_;  // The entry of a destroyed timer is null.
  std::vector<std::uint32_t> free_indexes_;
  std::uint32_t last_event_id_ = 0;
  sim::Callback<TimerService, &TimerService::on_event> event_handler_{*this};
};

// A class that needs a timer derives from Timer, and overrides on_timer().
class Timer {
 public:
  explicit Timer(TimerService& service);
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  virtual ~Timer();

 protected:
  Time clock_time() const { return service_.now(); }
  // Sets the timer to fire once at `time`, unless it is already set to fire sooner.
  void fire_no_later_than(Time time);

 private:
  friend class TimerService;
  virtual void on_timer() = 0;

  TimerService& service_;
  std::uint32_t timer_index_;
  std::uint32_t event_id_ = 0;  // Only the event with this id fires the timer.
  Time deadline_ = kNever;
};

}  // namespace verbatim::gpu
