// Runs a model as several schedulers, conservatively (Chandy and Misra, 1979; in windows, as Nicol, 1993).
//
// What one partition does reaches another no sooner than the lookahead, so in a window of that length each
// can run alone: on a thread of its own, or at least with its state in the cache. Every component sees its
// events in the order that one scheduler would give. The root scheduler is left with the components that
// touch all partitions, and its events run between windows.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "emu/sim/crew.hpp"
#include "emu/sim/prefetch.hpp"
#include "emu/sim/scheduler.hpp"

namespace verbatim::sim {

class Partitions {
 public:
  // With a count of 0, all components are the root's.
  Partitions(Scheduler& root, std::uint32_t count, Time lookahead, unsigned threads);

  std::uint32_t size() const { return static_cast<std::uint32_t>(schedulers_.size()); }
  Scheduler& operator[](std::uint32_t index) { return *schedulers_[index]; }

  // Runs the next window; or, if `in_step`, one event, so that the root can react to it at once. False if the
  // run had ended.
  bool advance(bool in_step = false);
  // Calls `act` with the clocks of the root and one partition at an earlier time.
  template <class Act>
  void as_of(Time time, std::uint32_t index, Act act) {
    const Time root = std::exchange(root_.now_, time);
    const Time own = std::exchange(schedulers_[index]->now_, time);
    act();
    root_.now_ = root;
    schedulers_[index]->now_ = own;
  }

 private:
  using Mail = Scheduler::Mail;
  struct alignas(kCacheLine) Forecast {
    std::vector<Event> events;
  };

  Mail* outboxes(unsigned side, unsigned thread) { return mail_[2 * thread + side].data(); }
  void deliver(unsigned side, std::uint32_t index);
  void run_window(Time end);
  void step();
  void survey();

  Scheduler& root_;
  Time lookahead_;
  std::vector<std::unique_ptr<Scheduler>> schedulers_;
  Crew crew_;
  // By thread, side and addressee. A window fills one side, and empties the other.
  std::vector<std::vector<Mail>> mail_;
  std::vector<Forecast> forecasts_;          // by thread
  std::vector<std::size_t> forecast_sizes_;  // by partition, in its last window
  unsigned side_ = 0;
  bool surveyed_ = false;
  Time next_{};      // of all partitions' events
  Time lasts_to_{};  // the run is known to last so long, so chores before it happen
};

}  // namespace verbatim::sim
