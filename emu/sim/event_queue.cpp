#include "emu/sim/event_queue.hpp"

#include <algorithm>

#include "emu/sim/ensure.hpp"
#include "emu/sim/prefetch.hpp"

namespace verbatim::sim {
namespace {

constexpr auto kIsLater = [](const Event& first, const Event& second) { return second.precedes(first); };

}  // namespace

void EventQueue::add_to_heap(Heap& heap, const Event& event) {
  heap.push_back(event);
  std::push_heap(heap.begin(), heap.end(), kIsLater);
  if (!event.is_background()) ++foreground_in_heaps_;
  drain_limit_ = std::min(drain_limit_, event.time);
}

[[gnu::noinline]] void EventQueue::push_slow_path(std::uint64_t order, Time time, Handler* handler,
                                                  std::uint64_t argument, const Time& now) {
  if (time > kEndOfTime) throw ClockOverflow();
  ensure(time >= now, "no event is scheduled in the past");
  const Event event{order, time, handler, argument};
  // An empty wheel catches up with the clock, so that it covers the near future again.
  if (occupied_count_ == 0) cursor_ = std::max(cursor_, bucket_of(now));
  const std::uint64_t bucket = bucket_of(time);
  if (event.is_background() || bucket >= cursor_ + kBuckets) return add_to_heap(far_heap_, event);
  if (free_nodes_ == nullptr) allocate_nodes();
  if (bucket > cursor_) return insert_in_wheel(bucket % kBuckets, event);
  if (!insert_sorted(&current_, event)) add_to_heap(near_heap_, event);
}

void EventQueue::allocate_nodes() {
  slabs_.push_back(std::make_unique<Slab>());
  for (ListNode& node : *slabs_.back()) node.next = std::exchange(free_nodes_, &node);
}

// An overflow index of 0 means that the bucket has no overflow vector yet.
[[gnu::noinline]] void EventQueue::add_to_overflow(std::uint64_t order, Time time, Handler* handler,
                                                   std::uint64_t argument) {
  std::uint16_t& index = overflow_index_[bucket_of(time) % kBuckets];
  if (index == 0 && free_overflow_indexes_.empty()) {
    index = static_cast<std::uint16_t>(overflow_buckets_.size());
    overflow_buckets_.emplace_back();
  } else if (index == 0) {
    index = free_overflow_indexes_.back();
    free_overflow_indexes_.pop_back();
  }
  overflow_buckets_[index].push_back({order, time, handler, argument});
}

void EventQueue::merge_overflow(std::size_t slot) {
  const std::uint16_t index = std::exchange(overflow_index_[slot], 0);
  free_overflow_indexes_.push_back(index);
  std::vector<Event>& overflow = overflow_buckets_[index];
  std::ranges::sort(overflow, [](const Event& first, const Event& second) { return first.precedes(second); });
  ListNode** link = &current_;
  for (const Event& event : overflow) {
    while (*link != nullptr && (*link)->event.precedes(event)) link = &(*link)->next;
    if (free_nodes_ == nullptr) allocate_nodes();
    *link = make_node(event, *link);
    link = &(*link)->next;
  }
  overflow.clear();
}

EventQueue::Heap* EventQueue::heap_of_first_event() {
  const bool is_near_first =
      far_heap_.empty() || (!near_heap_.empty() && near_heap_.front().precedes(far_heap_.front()));
  Heap& heap = is_near_first ? near_heap_ : far_heap_;
  const ListNode* const node = first_node();
  const bool is_heap_first = !heap.empty() && (node == nullptr || heap.front().precedes(node->event));
  return is_heap_first ? &heap : nullptr;
}

const Event* EventQueue::top() {
  if (const Heap* heap = heap_of_first_event()) return &heap->front();
  return current_ != nullptr ? &current_->event : nullptr;
}

Event EventQueue::pop() {
  Heap* const heap = heap_of_first_event();
  if (heap == nullptr) {
    const Event event = current_->event;
    release_first_node(current_);
    return event;
  }
  const Event event = heap->front();
  std::pop_heap(heap->begin(), heap->end(), kIsLater);
  heap->pop_back();
  if (!event.is_background()) --foreground_in_heaps_;
  return event;
}

// Scans whole words of the bitmap, and afterwards removes the events that it found at or after `end`.
void EventQueue::peek(Time end, std::vector<Event>& events) const {
  events.clear();
  const std::uint64_t first_word = cursor_ / kWordBits;
  const std::uint64_t last_word = std::min(bucket_of(end) / kWordBits, first_word + occupied_.size() - 1);
  std::uint64_t mask = UINT64_MAX << cursor_ % kWordBits;  // slots behind the cursor belong to the next lap
  for (std::uint64_t word = first_word; word <= last_word; ++word) {
    ListNode* const* const tails = &tails_[word * kWordBits % kBuckets];
    for (std::uint64_t bits = occupied_[word % occupied_.size()] & mask; bits != 0; bits &= bits - 1) {
      const ListNode* const tail = tails[static_cast<unsigned>(std::countr_zero(bits))];
      const ListNode* node = tail;
      do {
        node = node->next;
        events.push_back(node->event);
      } while (node != tail);
    }
    mask = UINT64_MAX;
  }
  while (!events.empty() && events.back().time >= end) events.pop_back();
}

void EventQueue::warm_cache(std::size_t expected_events, Time end) const {
  // One isolated cache miss takes about as long as loading this many consecutive lines.
  constexpr std::size_t kLinesPerMiss = 20;
  // The events up to `end` schedule others, which reach about three times as far.
  const std::size_t buckets_to_end = std::max(bucket_of(end), cursor_) - cursor_;
  const std::size_t slots = std::min(3 * buckets_to_end, kBuckets);
  const std::size_t bytes_to_load = slabs_.size() * sizeof(Slab) + slots * sizeof(void*);
  if (expected_events * kLinesPerMiss * kCacheLine < bytes_to_load) return;

  for (const auto& slab : slabs_) load_into_cache(slab.get(), sizeof(Slab));
  const std::size_t first_slot = cursor_ % kBuckets;
  const std::size_t slots_before_wrap = std::min(slots, kBuckets - first_slot);
  load_into_cache(&tails_[first_slot], slots_before_wrap * sizeof(void*));
  load_into_cache(tails_.data(), (slots - slots_before_wrap) * sizeof(void*));
}

}  // namespace verbatim::sim
