// The simulated clock and its events. Every part of the emulated hardware that acts in time is a Component,
// which schedules calls of a Handler.
//
// Events sort by time, then by the number of the component that scheduled them, then by that component's own
// counter. So the result of a run never depends on the order in which different components scheduled.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "emu/sim/ensure.hpp"
#include "emu/sim/event_queue.hpp"
#include "emu/sim/random.hpp"
#include "emu/sim/units.hpp"

namespace verbatim::sim {

// Events cannot be cancelled. A handler must outlive its events, and ignore those that have become stale.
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
  const Owner& owner() const { return owner_; }

 private:
  Owner& owner_;
};

// A run has one root scheduler. A large run has one more for each partition: see partitions.hpp.
class Scheduler {
 public:
  // Under the hostile schedule, components add random delays that are legal but expose races.
  explicit Scheduler(std::uint64_t seed, bool is_hostile = false) : seed_(seed), is_hostile_(is_hostile) {}
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  Time now() const { return now_; }
  // Whether only background events are left, here and in all partitions. Those do not keep the run going,
  // whereas all others, the foreground events, do.
  bool empty() const { return queue_.empty() && !partitions_have_events_; }
  // The time of the earliest event of either kind, or kNever if this scheduler has no foreground event.
  Time next_time() { return queue_.empty() ? kNever : queue_.top()->time; }

  // Runs the earliest event.
  void step();
  // Runs at most `max_events` events. Returns whether any foreground event is left.
  bool run(std::uint64_t max_events = UINT64_MAX);
  // Moves the clock forward. Only background events, and what they cause, may be due before `time`.
  void advance_to(Time time);

 private:
  friend class Component;
  friend class Partitions;
  // Events on their way to another partition.
  using Outbox = std::vector<Event>;

  // Runs the events before `end`. Once only background events are left, also stops at `background_end`.
  void run_until(Time end, Time background_end);
  // Puts an event in the outbox for another partition, which receives it before the next time window.
  void post(std::uint32_t partition, std::uint64_t order, Time time, Handler& handler,
            std::uint64_t argument);

  Time now_{};
  std::uint64_t seed_;
  bool is_hostile_;
  bool partitions_have_events_ = false;  // set only in the root
  // These two describe the events posted to other partitions in the current window.
  bool has_posted_foreground_ = false;
  Time earliest_posted_ = kNever;
  std::uint32_t partition_ = 0;
  Outbox* outboxes_ = nullptr;  // indexed by the receiving partition
  Scheduler* root_ = this;
  std::uint64_t component_count_ = 0;  // counted only in the root
  EventQueue queue_;
};

// A source of events, with a random stream of its own. Components are numbered in order of construction.
class Component {
 public:
  explicit Component(Scheduler& scheduler)
      : scheduler_(scheduler),
        order_(scheduler.root_->component_count_++ << kCounterBits),
        random_(scheduler.seed_, order_) {}
  Component(const Component&) = delete;
  Component& operator=(const Component&) = delete;

  Time now() const { return scheduler_.now(); }
  const Scheduler& scheduler() const { return scheduler_; }
  Random& random() { return random_; }

  // Returns 0 unless the schedule is hostile. If it is, this returns, with this probability, a delay from 50
  // ns to 50 us, in which each doubling is as likely as the next.
  Time hostile_delay(double probability) {
    return scheduler_.is_hostile_ ? draw_hostile_delay(probability) : Time{};
  }
  // The hostile schedule makes a quarter of a component's parts, such as its QPs, slow for the whole run.
  // Returns whether the part with this number is one of them.
  bool is_slow_part(std::uint64_t part) const {
    const std::uint64_t component = order_ >> kCounterBits;
    return scheduler_.is_hostile_ && mix(mix(scheduler_.seed_ + (component << 32)) + part) % 4 == 0;
  }

  void schedule(Time time, Handler& handler, std::uint64_t argument = 0) {
    scheduler_.queue_.push({next_order() | kForegroundBit, time, &handler, argument}, scheduler_.now_);
  }
  // A background event happens on time, but does not keep the run going. It is for work that may recur for
  // ever, such as renewing a PFC pause.
  void schedule_background(Time time, Handler& handler, std::uint64_t argument = 0) {
    scheduler_.queue_.push({next_order(), time, &handler, argument}, scheduler_.now_);
  }

  // These two are for a handler that runs on `target`, which may be another partition's scheduler. The event
  // must then be at least the lookahead away, which is the shortest delay between two partitions.
  void schedule_on(const Scheduler& target, Time time, Handler& handler, std::uint64_t argument) {
    if (&target == &scheduler_) return schedule(time, handler, argument);
    scheduler_.post(target.partition_, next_order() | kForegroundBit, time, handler, argument);
  }
  void schedule_background_on(const Scheduler& target, Time time, Handler& handler, std::uint64_t argument) {
    if (&target == &scheduler_) return schedule_background(time, handler, argument);
    scheduler_.post(target.partition_, next_order(), time, handler, argument);
  }

 private:
  // An event's order is the component's number, then its counter, then the foreground bit. kCounterBits
  // includes that bit, so the counter advances in steps of 2.
  static constexpr unsigned kCounterBits = 42;
  static constexpr std::uint64_t kForegroundBit = 1;

  std::uint64_t next_order() { return order_ += 2 * kForegroundBit; }
  Time draw_hostile_delay(double probability);

  Scheduler& scheduler_;
  std::uint64_t order_;
  Random random_;
};

}  // namespace verbatim::sim
