#include "emu/sim/scheduler.hpp"

#include "emu/sim/ensure.hpp"

namespace verbatim::sim {

void Scheduler::lift(std::size_t hole, const Event& event) {
  Event* const heap = heap_.data();
  while (hole > 0) {
    const std::size_t parent = (hole - 1) / 2;
    if (heap[parent].key() < event.key()) break;
    heap[hole] = heap[parent];
    hole = parent;
  }
  heap[hole] = event;
}

void Scheduler::push(const Event& event) {
  ensure(event.time >= now_, "no event is scheduled in the past");
  heap_.push_back(event);
  lift(heap_.size() - 1, event);
}

void Scheduler::step() {
  Event* const heap = heap_.data();
  const Event event = heap[0];
  const std::size_t last = heap_.size() - 1;
  // The last event nearly always belongs near the bottom: sink the hole all the way, then lift it from there.
  std::size_t hole = 0;
  for (std::size_t child = 1; child < last; child = 2 * hole + 1) {
    child += static_cast<std::size_t>(heap[child + 1].key() < heap[child].key());
    heap[hole] = heap[child];
    hole = child;
  }
  lift(hole, Event(heap[last]));
  heap_.pop_back();
  now_ = event.time;
  event.handler->fire(event.argument);
}

bool Scheduler::run(std::uint64_t limit) {
  for (; limit > 0 && !empty(); --limit) step();
  return !empty();
}

void Scheduler::advance_to(Time time) {
  ensure(time >= now_ && time <= next_time(), "the clock moves forward and passes no event");
  now_ = time;
}

}  // namespace verbatim::sim
