// The clock and the event queue. Events sort by (time, source component, that component's counter), so the
// order of a run never depends on the order in which different components happened to schedule.
#pragma once

#include <cstdint>

#include "emu/sim/ensure.hpp"
#include "emu/sim/event_queue.hpp"
#include "emu/sim/random.hpp"
#include "emu/sim/units.hpp"

namespace verbatim::sim {

// Events cannot be cancelled: a handler outlives its events, and ignores those that have gone stale.
class Handler {
 public:
  Handler() = default;
  Handler(const Handler&) = delete;
  Handler& operator=(const Handler&) = delete;
  virtual void fire(std::uint64_t argument) = 0;

 protected:
  ~Handler() = default;
};

// A handler that calls one member function.
template <class Owner, void (Owner::*Method)(std::uint64_t)>
class Callback final : public Handler {
 public:
  explicit Callback(Owner& owner) : owner_(owner) {}
  void fire(std::uint64_t argument) override { (owner_.*Method)(argument); }

 private:
  Owner& owner_;
};

class Scheduler {
 public:
  explicit Scheduler(std::uint64_t seed, bool hostile = false) : seed_(seed), hostile_(hostile) {}

  Time now() const { return now_; }
  // Whether nothing is left but chores.
  bool empty() const { return live_ == 0; }
  Time next_time() { return empty() ? kNever : queue_.top().time; }

  // Runs the earliest event.
  void step();
  // Runs at most `limit` events; false once none is left.
  bool run(std::uint64_t limit = UINT64_MAX);
  // Moves the clock, and passes no event but chores and what they cause.
  void advance_to(Time time);

 private:
  friend class Component;
  void push(const Event& event) {
    ensure(event.time >= now_, "no event is scheduled in the past");
    live_ += event.order & 1;
    queue_.push(event, now_);
  }

  EventQueue queue_;
  Time now_{};
  std::uint64_t live_ = 0;  // events whose order is odd; the others are chores
  std::uint64_t seed_;
  std::uint64_t components_ = 0;
  bool hostile_;
};

// A source of events with a random stream of its own. Components are numbered in order of construction.
class Component {
 public:
  explicit Component(Scheduler& scheduler)
      : scheduler_(scheduler),
        order_(scheduler.components_++ << kCounterBits),
        random_(scheduler.seed_, order_) {}
  Component(const Component&) = delete;
  Component& operator=(const Component&) = delete;

  Time now() const { return scheduler_.now(); }
  Random& random() { return random_; }
  // Nothing under the nominal schedule. Under the hostile one, with this chance, a delay from 50 ns to 50 us,
  // each doubling as likely as the next.
  Time stall(double chance) { return scheduler_.hostile_ ? draw_stall(chance) : Time{}; }
  // Whether a hostile seed has made this thing one of the slow quarter, for the whole run.
  bool is_slow(std::uint64_t thing) const {
    return scheduler_.hostile_ &&
           mix(mix(scheduler_.seed_ + (order_ >> kCounterBits << 32)) + thing) % 4 == 0;
  }
  void schedule(Time time, Handler& handler, std::uint64_t argument = 0) {
    scheduler_.push({(order_ += 2) + 1, time, &handler, argument});
  }
  // A chore, such as renewing a pause, may recur for ever. It happens on time, but keeps no run going.
  void schedule_chore(Time time, Handler& handler, std::uint64_t argument = 0) {
    scheduler_.push({order_ += 2, time, &handler, argument});
  }

 private:
  static constexpr unsigned kCounterBits = 42;
  Time draw_stall(double chance);

  Scheduler& scheduler_;
  std::uint64_t order_;
  Random random_;
};

}  // namespace verbatim::sim
