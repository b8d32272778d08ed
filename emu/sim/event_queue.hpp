// A priority queue of events. It is fastest for events that are due within a few microseconds, as those of
// packets are.
//
// Such events go into a timing wheel: a ring of buckets that each cover half a nanosecond. A bucket is a
// sorted list, which nearly always holds one or two events. If inserting would mean a long walk down the
// list, the event goes into an unsorted overflow vector of that bucket, which is sorted when the bucket's
// turn comes. The cursor is the bucket that the queue has reached. Two binary heaps take the events that do
// not fit the wheel.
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
  // Sorts events that have the same time. The lowest bit is set unless this is a background event.
  std::uint64_t order;
  Time time;
  Handler* handler;
  std::uint64_t argument;

  // A background event does not keep the run going. See Component::schedule_background.
  bool is_background() const { return order % 2 == 0; }
  bool precedes(const Event& other) const {
    return time != other.time ? time < other.time : order < other.order;
  }
};

class EventQueue {
 public:
  // Whether no event is left, other than background events.
  bool empty() const { return current_ == nullptr && occupied_count_ == 0 && foreground_in_heaps_ == 0; }

  // The event must not be earlier than `now`, and `now` must never decrease.
  void push(const Event& event, const Time& now) {
    const std::uint64_t bucket = bucket_of(event.time);
    // The subtraction wraps for the buckets up to the cursor, so one comparison tests both ends.
    const bool is_within_wheel = bucket - cursor_ - 1 < kBuckets - 1;
    if (event.is_background() || !is_within_wheel || free_nodes_ == nullptr) [[unlikely]]
      return push_slow_path(event.order, event.time, event.handler, event.argument, now);
    insert_in_wheel(bucket % kBuckets, event);
  }
  // The earliest event, which may be a background event. Null if there is none.
  const Event* top();
  Event pop();

  // Pops the events before `end` in order, and calls `run` for each. Stops early at an event that is in a
  // heap, for which the caller must use `pop`.
  template <class Run>
  void drain_wheel(Time end, Run run) {
    drain_limit_ = end;
    for (const Heap* heap : {&near_heap_, &far_heap_}) {
      if (!heap->empty()) drain_limit_ = std::min(drain_limit_, heap->front().time);
    }
    while (ListNode* const node = first_node()) {
      if (node->event.time >= drain_limit_) return;
      release_first_node(node);
      run(node->event);
    }
  }

  // Replaces the contents of `events` by the wheel's events before `end`, in order. Leaves out those in the
  // current list, overflow vectors and heaps, so it is only good for prefetching.
  void peek(Time end, std::vector<Event>& events) const;
  // Loads the queue's own memory into the cache, if that pays for about `expected_events` events up to `end`.
  void warm_cache(std::size_t expected_events, Time end) const;

 private:
  static constexpr unsigned kBucketShift = 9;    // a bucket covers 2^9 picoseconds
  static constexpr std::size_t kBuckets = 8192;  // so the wheel reaches 4.2 us ahead
  static constexpr std::size_t kWordBits = 64;
  // Trades the time to walk a bucket's list against the time to sort its overflow. It changes no result.
  static constexpr int kMaxListWalk = 12;

  struct ListNode {
    Event event;
    ListNode* next;
  };
  using Slab = std::array<ListNode, 256>;
  using Heap = std::vector<Event>;

  // Buckets are numbered from time 0. A bucket's slot in the wheel is its number modulo kBuckets.
  static std::uint64_t bucket_of(Time time) {
    return static_cast<std::uint64_t>(time.count()) >> kBucketShift;
  }
  static std::uint64_t bit_of(std::size_t slot) { return std::uint64_t{1} << slot % kWordBits; }

  void insert_in_wheel(std::size_t slot, const Event& event) {
    ListNode* const tail = tails_[slot];
    if (tail == nullptr) {
      occupied_[slot / kWordBits] |= bit_of(slot);
      ++occupied_count_;
      // `make_node` uses the node `free_nodes_`, so the new node points to itself: a ring of one.
      tails_[slot] = make_node(event, free_nodes_);
    } else if (tail->event.precedes(event)) {
      tail->next = make_node(event, tail->next);
      tails_[slot] = tail->next;
    } else if (overflow_index_[slot] != 0 || !insert_sorted(&tail->next, event)) {
      add_to_overflow(event.order, event.time, event.handler, event.argument);
    }
  }
  // Returns false, and inserts nothing, if the event belongs too far down the list.
  bool insert_sorted(ListNode** link, const Event& event) {
    int steps_left = kMaxListWalk;
    for (; *link != nullptr && (*link)->event.precedes(event); link = &(*link)->next) {
      if (--steps_left == 0) [[unlikely]]
        return false;
    }
    *link = make_node(event, *link);
    return true;
  }
  ListNode* make_node(const Event& event, ListNode* next) {
    ListNode* const node = std::exchange(free_nodes_, free_nodes_->next);
    *node = {event, next};
    return node;
  }
  // The node's event stays readable until the next push.
  void release_first_node(ListNode* node) {
    ListNode* const next = node->next;
    node->next = std::exchange(free_nodes_, node);
    current_ = next;
  }
  // If the current list is empty, first moves the cursor to the next occupied bucket and takes its list.
  ListNode* first_node() {
    if (current_ != nullptr || occupied_count_ == 0) return current_;
    std::uint64_t bucket = cursor_;
    std::uint64_t bits_ahead = occupied_[bucket % kBuckets / kWordBits] >> bucket % kWordBits;
    while (bits_ahead == 0) [[unlikely]] {
      bucket = (bucket | (kWordBits - 1)) + 1;
      bits_ahead = occupied_[bucket % kBuckets / kWordBits];
    }
    bucket += static_cast<unsigned>(std::countr_zero(bits_ahead));
    cursor_ = bucket;

    const std::size_t slot = bucket % kBuckets;
    occupied_[slot / kWordBits] &= ~bit_of(slot);
    --occupied_count_;
    ListNode* const tail = std::exchange(tails_[slot], nullptr);
    current_ = std::exchange(tail->next, nullptr);
    if (overflow_index_[slot] != 0) [[unlikely]]
      merge_overflow(slot);
    return current_;
  }

  // These two take an event field by field, so that `push` can keep the event in registers.
  void push_slow_path(std::uint64_t order, Time time, Handler* handler, std::uint64_t argument,
                      const Time& now);
  void add_to_overflow(std::uint64_t order, Time time, Handler* handler, std::uint64_t argument);
  void add_to_heap(Heap& heap, const Event& event);
  void merge_overflow(std::size_t slot);
  void allocate_nodes();
  // The heap that holds the earliest event. Null if that event is in the current list.
  Heap* heap_of_first_event();

  ListNode* current_ = nullptr;  // the sorted events of all buckets up to the cursor
  ListNode* free_nodes_ = nullptr;
  std::uint64_t cursor_ = 0;  // a bucket number; the wheel holds only later buckets
  std::size_t occupied_count_ = 0;
  Time drain_limit_{};  // where `drain_wheel` must stop; a push to a heap can lower it
  std::size_t foreground_in_heaps_ = 0;
  Heap near_heap_;                                       // events that belong too far down the current list
  Heap far_heap_;                                        // events beyond the wheel, and all background events
  std::vector<std::vector<Event>> overflow_buckets_{1};  // index 0 stands for none, and is never used
  std::vector<std::uint16_t> free_overflow_indexes_;
  std::vector<std::unique_ptr<Slab>> slabs_;

  // These three are indexed by slot.
  std::array<std::uint64_t, kBuckets / kWordBits> occupied_{};  // a bitmap
  std::array<std::uint16_t, kBuckets> overflow_index_{};
  std::array<ListNode*, kBuckets> tails_{};  // each list is a ring, so the tail's `next` is the head
};

}  // namespace verbatim::sim
