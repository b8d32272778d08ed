// The clock and the event queue. Events sort by (time, source component, that component's counter), so the
// order of a run never depends on the order in which different components happened to schedule.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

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
  // In a large run this may be called shortly before `fire`, with depths from 0 to kDepths - 1. Each call
  // asks the cache for what lies one pointer further on, so that `fire` need not wait for memory.
  static constexpr unsigned kDepths = 4;
  virtual void anticipate(std::uint64_t /*argument*/, unsigned /*depth*/) const {}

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
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  Time now() const { return now_; }
  // Whether nothing is left but chores, here or in any of its partitions.
  bool empty() const { return queue_.empty() && !partitions_busy_; }
  Time next_time() { return queue_.empty() ? kNever : queue_.top()->time; }

  // Runs the earliest event.
  void step();
  // Runs at most `limit` events; false once none is left.
  bool run(std::uint64_t limit = UINT64_MAX);
  // Moves the clock, and passes no event but chores and what they cause.
  void advance_to(Time time);

 private:
  friend class Component;
  friend class Partitions;
  // Events for another partition.
  using Mail = std::vector<Event>;

  // Once only chores are left, those from `chores_end` on wait.
  void run_until(Time end, Time chores_end);
  // Runs up to about the last of these events, which are in the queue, and lets each be anticipated.
  void run_through(std::span<const Event> forecast);
  [[gnu::noinline]] void post(std::uint32_t partition, std::uint64_t order, Time time, Handler& handler,
                              std::uint64_t argument);

  Time now_{};
  std::uint64_t seed_;
  bool hostile_;
  bool partitions_busy_ = false;
  std::uint64_t posted_orders_ = 0;  // all ORed, so odd unless they are chores
  Time earliest_posted_ = kNever;
  std::uint32_t partition_ = 0;
  Mail* outboxes_ = nullptr;
  Scheduler* root_ = this;
  std::uint64_t components_ = 0;  // of the root
  EventQueue queue_;
};

// A source of events with a random stream of its own. Components are numbered in order of construction.
class Component {
 public:
  explicit Component(Scheduler& scheduler)
      : scheduler_(scheduler),
        order_(scheduler.root_->components_++ << kCounterBits),
        random_(scheduler.seed_, order_) {}
  Component(const Component&) = delete;
  Component& operator=(const Component&) = delete;

  Time now() const { return scheduler_.now(); }
  const Scheduler& scheduler() const { return scheduler_; }
  Random& random() { return random_; }
  // Nothing under the nominal schedule. Under the hostile one, with this chance, a delay from 50 ns to 50 us,
  // each doubling as likely as the next.
  Time stall(double chance) { return scheduler_.hostile_ ? draw_stall(chance) : Time{}; }
  // Whether a hostile seed has made this thing one of the slow quarter, for the whole run.
  bool is_slow(std::uint64_t thing) const {
    return scheduler_.hostile_ &&
           mix(mix(scheduler_.seed_ + (order_ >> kCounterBits << 32)) + thing) % 4 == 0;
  }
  [[gnu::always_inline]] void schedule(Time time, Handler& handler, std::uint64_t argument = 0) {
    scheduler_.queue_.push({(order_ += 2) | 1, time, &handler, argument}, scheduler_.now_);
  }
  // For a handler of `owner`, which may be another partition. The event must then be at least the lookahead
  // away.
  [[gnu::always_inline]] void send(const Scheduler& owner, Time time, Handler& handler,
                                   std::uint64_t argument) {
    if (&owner == &scheduler_) return schedule(time, handler, argument);
    scheduler_.post(owner.partition_, (order_ += 2) | 1, time, handler, argument);
  }
  void send_chore(const Scheduler& owner, Time time, Handler& handler, std::uint64_t argument) {
    if (&owner == &scheduler_) return schedule_chore(time, handler, argument);
    scheduler_.post(owner.partition_, order_ += 2, time, handler, argument);
  }
  // A chore, such as renewing a pause, may recur for ever. It happens on time, but keeps no run going.
  void schedule_chore(Time time, Handler& handler, std::uint64_t argument = 0) {
    scheduler_.queue_.push({order_ += 2, time, &handler, argument}, scheduler_.now_);
  }

 private:
  static constexpr unsigned kCounterBits = 42;
  Time draw_stall(double chance);

  Scheduler& scheduler_;
  std::uint64_t order_;
  Random random_;
};

}  // namespace verbatim::sim
