#include "emu/sim/event_queue.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace verbatim::sim {
namespace {

struct Later {
  bool operator()(const Event& a, const Event& b) const { return a.key() > b.key(); }
};

void add(std::vector<Event>& heap, const Event& event) {
  heap.push_back(event);
  if (heap.size() > 1) std::push_heap(heap.begin(), heap.end(), Later{});
}

}  // namespace

void EventQueue::push(const Event& event, Time now) {
  if (in_wheel_ == 0) cursor_ = std::max(cursor_, bucket_of(now));
  const std::uint64_t bucket = bucket_of(event.time);
  if (bucket <= cursor_) return add(near_, event);
  if (bucket - cursor_ >= kBuckets) return add(far_, event);

  if (free_ == kNone) {
    free_ = static_cast<std::uint32_t>(links_.size());
    links_.push_back({event, kNone});
  }
  const std::size_t slot = bucket % kBuckets;
  const std::uint32_t link = std::exchange(free_, links_[free_].next);
  links_[link] = {event, std::exchange(heads_[slot], link)};
  occupied_[slot / 64] |= std::uint64_t{1} << slot % 64;
  ++in_wheel_;
}

void EventQueue::turn_wheel() {
  std::uint64_t ahead = occupied_[cursor_ % kBuckets / 64] >> cursor_ % 64;
  while (ahead == 0) {
    cursor_ = (cursor_ | 63) + 1;
    ahead = occupied_[cursor_ % kBuckets / 64];
  }
  cursor_ += static_cast<std::uint64_t>(std::countr_zero(ahead));
  const std::size_t slot = cursor_ % kBuckets;
  occupied_[slot / 64] &= ~(std::uint64_t{1} << slot % 64);
  for (std::uint32_t link = std::exchange(heads_[slot], kNone); link != kNone; --in_wheel_) {
    add(near_, links_[link].event);
    link = std::exchange(links_[link].next, std::exchange(free_, link));
  }
}

std::vector<Event>& EventQueue::first_heap() {
  if (near_.empty() && in_wheel_ > 0) turn_wheel();
  return near_.empty() || (!far_.empty() && far_.front().key() < near_.front().key()) ? far_ : near_;
}

Event EventQueue::pop() {
  std::vector<Event>& heap = first_heap();
  const Event event = heap.front();
  if (heap.size() > 1) std::pop_heap(heap.begin(), heap.end(), Later{});
  heap.pop_back();
  return event;
}

}  // namespace verbatim::sim
