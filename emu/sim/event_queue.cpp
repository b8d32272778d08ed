#include "emu/sim/event_queue.hpp"

#include <algorithm>

#include "emu/sim/ensure.hpp"
#include "emu/sim/prefetch.hpp"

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
  if (time > kEndOfTime) throw ClockOverflow();
  ensure(time >= now, "no event is scheduled in the past");
  const Event event{order, time, handler, argument};
  if (full_buckets_ == 0) cursor_ = std::max(cursor_, bucket_of(now));
  const std::uint64_t bucket = bucket_of(time);
  if (event.is_chore() || bucket >= cursor_ + kBuckets) return add(far_, order, time, handler, argument);
  if (free_ == nullptr) stock_links();
  if (bucket > cursor_) return insert_in_wheel(bucket % kBuckets, event);
  if (!insert(&ready_, event)) add(crowded_, order, time, handler, argument);
}

void EventQueue::stock_links() {
  slabs_.push_back(std::make_unique<decltype(slabs_)::value_type::element_type>());
  for (Link& link : *slabs_.back()) link.next = std::exchange(free_, &link);
}

void EventQueue::join_crowd(std::uint64_t order, Time time, Handler* handler, std::uint64_t argument) {
  std::uint16_t& crowd = crowd_of_[bucket_of(time) % kBuckets];
  if (crowd == 0 && spare_crowds_.empty()) {
    crowd = static_cast<std::uint16_t>(crowds_.size());
    crowds_.emplace_back();
  } else if (crowd == 0) {
    crowd = spare_crowds_.back();
    spare_crowds_.pop_back();
  }
  crowds_[crowd].emplace_back(order, time, handler, argument);
}

void EventQueue::merge_crowd(std::size_t slot) {
  std::vector<Event>& crowd = crowds_[spare_crowds_.emplace_back(std::exchange(crowd_of_[slot], 0))];
  std::ranges::sort(crowd, [](const Event& a, const Event& b) { return a.precedes(b); });
  Link** place = &ready_;
  for (const Event& event : crowd) {
    while (*place != nullptr && (*place)->event.precedes(event)) place = &(*place)->next;
    if (free_ == nullptr) stock_links();
    *place = make_link(event, *place);
    place = &(*place)->next;
  }
  crowd.clear();
}

// In order, by whole words of the bitmap, so up to 63 buckets beyond `end`.
template <class Visit>
void EventQueue::for_each_in_wheel(Time end, Visit visit) const {
  const std::uint64_t last_word = std::min(bucket_of(end) / 64, cursor_ / 64 + full_.size() - 1);
  std::uint64_t ahead = UINT64_MAX << cursor_ % 64;  // the slots behind the cursor belong to the next lap
  for (std::uint64_t word = cursor_ / 64; word <= last_word; ++word, ahead = UINT64_MAX) {
    Link* const* const tails = &tails_[word * 64 % kBuckets];
    for (std::uint64_t full = full_[word % full_.size()] & ahead; full != 0; full &= full - 1) {
      const Link* const tail = tails[static_cast<unsigned>(std::countr_zero(full))];
      const Link* link = tail;
      do {
        link = link->next;
        visit(link->event);
      } while (link != tail);
    }
  }
}

void EventQueue::prefetch(Time end) const {
  for_each_in_wheel(end, [](const Event& event) {
    fetch_ahead(event.handler);
    fetch_ahead(std::bit_cast<const void*>(event.argument));
  });
}

void EventQueue::preload(std::size_t events, Time end) const {
  // A miss on its own takes about as long as so many in a row.
  constexpr std::size_t kLinesPerMiss = 20;
  // Those events schedule others, about as far ahead as the time that they span, and then once more.
  const std::size_t slots = std::min(3 * (std::max(bucket_of(end), cursor_) - cursor_), kBuckets);
  if (events * kLinesPerMiss * kCacheLine < slabs_.size() * sizeof *slabs_[0] + slots * sizeof(void*)) return;
  for (const auto& slab : slabs_) sim::preload(slab.get(), sizeof *slab);
  const std::size_t first = cursor_ % kBuckets;
  const std::size_t unwrapped = std::min(slots, kBuckets - first);
  sim::preload(&tails_[first], unwrapped * sizeof(void*));
  sim::preload(tails_.data(), (slots - unwrapped) * sizeof(void*));
}

void EventQueue::forecast(Time end, std::vector<Event>& events) const {
  events.clear();
  for_each_in_wheel(end, [&](const Event& event) { events.push_back(event); });
  while (!events.empty() && events.back().time >= end) events.pop_back();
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
