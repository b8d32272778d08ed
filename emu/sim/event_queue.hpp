// A priority queue of events that is fastest for those due within a few microseconds, as packets are.
//
// A wheel of buckets, half a nanosecond each, holds them in sorted lists, which nearly always have one event
// or two. What would make a list long waits beside it, and is sorted in when the bucket's turn comes. Two
// heaps take the rest: one for what would make the current list long, and one for timers and chores.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "emu/sim/units.hpp"

namespace verbatim::sim {

class Handler;

struct Event {
  Event() = default;
  Event(std::uint64_t rank, Time due, Handler* target, std::uint64_t value)
      : order(rank), time(due), handler(target), argument(value) {}

  std::uint64_t order;  // even for a chore
  Time time;
  Handler* handler;
  std::uint64_t argument;

  bool is_chore() const { return order % 2 == 0; }
  bool precedes(const Event& other) const {
    return time != other.time ? time < other.time : order < other.order;
  }
};

class EventQueue {
 public:
  // Whether nothing is left but chores.
  bool empty() const { return ready_ == nullptr && full_buckets_ == 0 && live_in_heaps_ == 0; }

  // No event may be earlier than `now`, and `now` never goes back.
  [[gnu::always_inline]] void push(const Event& event, const Time& now) {
    const std::uint64_t bucket = bucket_of(event.time);
    if (event.is_chore() || bucket - cursor_ - 1 >= kBuckets - 1 || free_ == nullptr) [[unlikely]]
      return push_slowly(event.order, event.time, event.handler, event.argument, now);
    insert_in_wheel(bucket % kBuckets, event);
  }
  // Null if there is not even a chore.
  const Event* top();
  Event pop();

  // Asks the cache for what the events before `end` point to, so that their misses overlap.
  void prefetch(Time end) const;
  // Brings the queue's own memory into the cache, if that pays for so many events up to `end`.
  void preload(std::size_t events, Time end) const;
  // Replaces `events` by most of those before `end`, in order.
  void forecast(Time end, std::vector<Event>& events) const;

  // Calls `run` for the earliest events, and stops at `end`, or sooner where `pop` is needed.
  template <class Run>
  void pop_quickly(Time end, Run run) {
    limit_ = end;
    for (const Heap* heap : {&crowded_, &far_}) {
      if (!heap->empty()) limit_ = std::min(limit_, heap->front().time);
    }
    while (Link* const link = first_link()) {
      if (link->event.time >= limit_) return;
      ready_ = std::exchange(link->next, std::exchange(free_, link));
      run(link->event);
    }
  }

 private:
  static constexpr unsigned kBucketShift = 9;
  static constexpr std::size_t kBuckets = 8192;
  static constexpr int kLongestWalk = 12;
  struct Link {
    Event event;
    Link* next;
  };
  using Heap = std::vector<Event>;

  static std::uint64_t bucket_of(Time time) {
    return static_cast<std::uint64_t>(time.count()) >> kBucketShift;
  }
  [[gnu::always_inline]] void insert_in_wheel(std::size_t slot, const Event& event) {
    Link* const tail = tails_[slot];
    if (tail == nullptr) {
      full_[slot / 64] |= std::uint64_t{1} << slot % 64;
      ++full_buckets_;
      tails_[slot] = make_link(event, free_);
    } else if (tail->event.precedes(event)) {
      tails_[slot] = tail->next = make_link(event, tail->next);
    } else if (crowd_of_[slot] != 0 || !insert(&tail->next, event)) {
      join_crowd(event.order, event.time, event.handler, event.argument);
    }
  }
  // False if its place is too far down the list.
  [[gnu::always_inline]] bool insert(Link** place, const Event& event) {
    for (int steps = kLongestWalk; *place != nullptr && (*place)->event.precedes(event);
         place = &(*place)->next) {
      if (--steps == 0) [[unlikely]]
        return false;
    }
    *place = make_link(event, *place);
    return true;
  }
  Link* make_link(const Event& event, Link* next) {
    Link* const link = std::exchange(free_, free_->next);
    *link = {event, next};
    return link;
  }
  Link* first_link() {
    if (ready_ != nullptr || full_buckets_ == 0) return ready_;
    std::uint64_t cursor = cursor_;
    std::uint64_t ahead = full_[cursor % kBuckets / 64] >> cursor % 64;
    while (ahead == 0) [[unlikely]] {
      cursor = (cursor | 63) + 1;
      ahead = full_[cursor % kBuckets / 64];
    }
    cursor_ = cursor += static_cast<unsigned>(std::countr_zero(ahead));
    const std::size_t slot = cursor % kBuckets;
    full_[slot / 64] &= ~(std::uint64_t{1} << slot % 64);
    --full_buckets_;
    ready_ = std::exchange(std::exchange(tails_[slot], nullptr)->next, nullptr);
    if (crowd_of_[slot] != 0) [[unlikely]]
      merge_crowd(slot);
    return ready_;
  }
  [[gnu::noinline]] void merge_crowd(std::size_t slot);
  void stock_links();
  template <class Visit>
  void for_each_in_wheel(Time end, Visit visit) const;
  // These three take an event in pieces, so that the quick path can keep it in registers.
  [[gnu::noinline]] void push_slowly(std::uint64_t order, Time time, Handler* handler, std::uint64_t argument,
                                     const Time& now);
  [[gnu::noinline]] void add(Heap& heap, std::uint64_t order, Time time, Handler* handler,
                             std::uint64_t argument);
  [[gnu::noinline]] void join_crowd(std::uint64_t order, Time time, Handler* handler, std::uint64_t argument);
  // Null unless its first event precedes that of the lists.
  Heap* leading_heap();

  Link* ready_ = nullptr;  // of the buckets up to the cursor
  Link* free_ = nullptr;
  std::uint64_t cursor_ = 0;
  std::size_t full_buckets_ = 0;
  Time limit_{};
  std::size_t live_in_heaps_ = 0;
  Heap crowded_;
  Heap far_;
  std::vector<std::vector<Event>> crowds_{1};  // the first is never used
  std::vector<std::uint16_t> spare_crowds_;
  std::vector<std::unique_ptr<std::array<Link, 256>>> slabs_;
  std::array<std::uint64_t, kBuckets / 64> full_{};
  std::array<std::uint16_t, kBuckets> crowd_of_{};
  std::array<Link*, kBuckets> tails_{};  // each list is a ring
};

}  // namespace verbatim::sim
