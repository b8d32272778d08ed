// A priority queue of events that is fastest for those due within a few microseconds, as packets are.
//
// A wheel of one-nanosecond buckets holds them unsorted. Only the bucket at the cursor is sorted, in a small
// heap. Events beyond the wheel's horizon, mostly timers, have a heap of their own.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "emu/sim/units.hpp"

namespace verbatim::sim {

class Handler;

struct Event {
  std::uint64_t order;
  Time time;
  Handler* handler;
  std::uint64_t argument;

  __uint128_t key() const { return static_cast<__uint128_t>(time.count()) << 64 | order; }
};

class EventQueue {
 public:
  bool empty() const { return near_.empty() && in_wheel_ == 0 && far_.empty(); }
  // No event may be earlier than `now`, and `now` never goes back.
  void push(const Event& event, Time now);
  const Event& top() { return first_heap().front(); }
  Event pop();

 private:
  static constexpr unsigned kBucketShift = 10;
  static constexpr std::size_t kBuckets = 8192;
  static constexpr std::uint32_t kNone = 0;
  struct Link {
    Event event;
    std::uint32_t next;
  };

  static std::uint64_t bucket_of(Time time) {
    return static_cast<std::uint64_t>(time.count()) >> kBucketShift;
  }
  std::vector<Event>& first_heap();
  void turn_wheel();

  std::vector<Event> near_;  // all of buckets up to the cursor, but for those in `far_`
  std::vector<Event> far_;
  std::uint64_t cursor_ = 0;
  std::size_t in_wheel_ = 0;
  std::vector<Link> links_{1};
  std::uint32_t free_ = kNone;
  std::array<std::uint64_t, kBuckets / 64> occupied_{};
  std::array<std::uint32_t, kBuckets> heads_{};
};

}  // namespace verbatim::sim
