// Runs a large simulation as several partitions, each with a scheduler of its own. This is conservative
// parallel simulation (Chandy and Misra, 1979) in time windows (Nicol, 1993).
//
// The lookahead is the shortest time in which one partition can affect another. Within a window of that much
// simulated time, each partition can run alone: on a thread of its own, or at least with its state in the
// cache. Every component sees its events in the order that a single scheduler would give. Components that
// touch all partitions stay on the root scheduler, whose events run between windows.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "emu/sim/prefetch.hpp"
#include "emu/sim/scheduler.hpp"
#include "emu/sim/thread_pool.hpp"

namespace verbatim::sim {

class Partitions {
 public:
  // With a count of 0, all components are on the root scheduler.
  Partitions(Scheduler& root, std::uint32_t count, Time lookahead, unsigned threads);

  std::uint32_t size() const { return static_cast<std::uint32_t>(schedulers_.size()); }
  Scheduler& operator[](std::uint32_t index) { return *schedulers_[index]; }
  void set_prefetcher(std::unique_ptr<const Prefetcher> prefetcher) { prefetcher_ = std::move(prefetcher); }

  // Runs the next window. With `single_event` it runs one event instead, so that the root can react to that
  // event at once. Returns false if the run had already ended.
  bool advance(bool single_event = false);
  // Calls `action` with the clocks of the root and of one partition set back to `time`. This lets an observer
  // that reads the clock replay what a partition logged during a window.
  template <class Action>
  void call_at_earlier_time(Time time, std::uint32_t partition, Action action) {
    const Time root_time = std::exchange(root_.now_, time);
    const Time partition_time = std::exchange(schedulers_[partition]->now_, time);
    action();
    root_.now_ = root_time;
    schedulers_[partition]->now_ = partition_time;
  }

 private:
  using Outbox = Scheduler::Outbox;
  // Aligned so that two threads do not share a cache line.
  struct alignas(kCacheLine) UpcomingEvents {
    std::vector<Event> events;
  };

  // An outbox holds the events that one thread has posted to another partition. Outboxes come in two banks. A
  // window fills one bank, and empties the bank that the last window filled.
  Outbox* outboxes(unsigned bank, unsigned thread) { return outboxes_[2 * thread + bank].data(); }
  void deliver_posted_events(unsigned bank, std::uint32_t partition);
  void run_window(Time end);
  void run_partition(std::uint32_t partition, unsigned thread, Time end);
  void run_with_prefetching(Scheduler& scheduler, std::span<const Event> upcoming) const;
  void run_earliest_event();
  void update_next_times();

  Scheduler& root_;
  Time lookahead_;
  std::vector<std::unique_ptr<Scheduler>> schedulers_;
  ThreadPool threads_;
  std::vector<std::vector<Outbox>> outboxes_;  // by thread and bank, then by the receiving partition
  unsigned filling_bank_ = 0;
  std::unique_ptr<const Prefetcher> prefetcher_;
  std::vector<UpcomingEvents> upcoming_;            // by thread
  std::vector<std::size_t> events_in_last_window_;  // by partition
  bool has_started_ = false;
  Time next_event_time_{};  // the earliest in any partition
  Time known_run_end_{};    // the run lasts at least this long, so earlier background events must happen
};

}  // namespace verbatim::sim
