#include "emu/sim/scheduler.hpp"

namespace verbatim::sim {

void Scheduler::step() {
  const Event event = queue_.pop();
  now_ = event.time;
  live_ -= event.order & 1;
  event.handler->fire(event.argument);
}

bool Scheduler::run(std::uint64_t limit) {
  for (; limit > 0 && !empty(); --limit) step();
  return !empty();
}

void Scheduler::advance_to(Time time) {
  ensure(time >= now_ && time <= next_time(), "the clock moves forward and passes no event");
  while (!queue_.empty() && queue_.top().time < time) step();
  now_ = time;
}

}  // namespace verbatim::sim
