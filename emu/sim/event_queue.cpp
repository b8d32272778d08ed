#include "emu/sim/event_queue.hpp"

#include <algorithm>

#include "emu/sim/ensure.hpp"

namespace verbatim::sim {
namespace {

constexpr auto kLater = [](const Event& a, const Event& b) { return b.precedes(a); };

}  // namespace

void EventQueue::add(Heap& heap, std::uint64_t order, Time time, Handler* handler, std::uint64_t argument) {
  heap.emplace_back(order, time, handler, argument);
  live_in_heaps_ += heap.back().is_chore() ? 0 : 1;
  std::push_heap(heap.begin(), heap.end(), kLater);
  limit_ = std::min(limit_, time);
}

void EventQueue::push_slowly(std::uint64_t order, Time time, Handler* handler, std::uint64_t argument,
                             const Time& now) {
  ensure(time >= now, "no event is scheduled in the past");
  const Event event{order, time, handler, argument};
  if (full_buckets_ == 0) cursor_ = std::max(cursor_, bucket_of(now));
  const std::uint64_t bucket = bucket_of(time);
  if (event.is_chore() || bucket >= cursor_ + kBuckets) return add(far_, order, time, handler, argument);
  if (free_ == nullptr) {
    slabs_.push_back(std::make_unique<decltype(slabs_)::value_type::element_type>());
    for (Link& link : *slabs_.back()) link.next = std::exchange(free_, &link);
  }
  bucket <= cursor_ ? insert(&ready_, event) : insert_in_wheel(bucket % kBuckets, event);
}

void EventQueue::prefetch(Time end) const {
  const std::uint64_t last = std::min(bucket_of(end), cursor_ + kBuckets - 1);
  for (std::uint64_t word = cursor_ / 64; word <= last / 64; ++word) {
    Link* const* const tails = &tails_[word * 64 % kBuckets];
    for (std::uint64_t full = full_[word % full_.size()]; full != 0; full &= full - 1) {
      const Link* const tail = tails[static_cast<unsigned>(std::countr_zero(full))];
      const Link* link = tail;
      do {
        __builtin_prefetch(link->event.handler);
        __builtin_prefetch(std::bit_cast<const void*>(link->event.argument));
      } while ((link = link->next) != tail);
    }
  }
}

EventQueue::Heap* EventQueue::leading_heap() {
  Heap& heap =
      far_.empty() || (!crowded_.empty() && crowded_.front().precedes(far_.front())) ? crowded_ : far_;
  const Link* const link = first_link();
  return !heap.empty() && (link == nullptr || heap.front().precedes(link->event)) ? &heap : nullptr;
}

const Event* EventQueue::top() {
  if (const Heap* heap = leading_heap()) return &heap->front();
  return ready_ != nullptr ? &ready_->event : nullptr;
}

Event EventQueue::pop() {
  Heap* const heap = leading_heap();
  if (heap == nullptr) {
    Link* const link = ready_;
    ready_ = std::exchange(link->next, std::exchange(free_, link));
    return link->event;
  }
  const Event event = heap->front();
  std::pop_heap(heap->begin(), heap->end(), kLater);
  heap->pop_back();
  live_in_heaps_ -= event.is_chore() ? 0 : 1;
  return event;
}

}  // namespace verbatim::sim
