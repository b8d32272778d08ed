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

Time Component::draw_stall(double chance) {
  if (!random_.chance(chance)) return {};
  const std::uint64_t least = std::uint64_t{50'000} << random_.below(10);
  return Time(least + random_.below(least));
}

}  // namespace verbatim::sim
