#include "emu/sim/scheduler.hpp"

namespace verbatim::sim {

void Scheduler::step() {
  const Event event = queue_.pop();
  now_ = event.time;
  event.handler->fire(event.argument);
}

bool Scheduler::run(std::uint64_t max_events) {
  for (; max_events > 0 && !queue_.empty(); --max_events) step();
  return !empty();
}

void Scheduler::run_until(Time end, Time background_end) {
  while (true) {
    queue_.drain_wheel(end, [this](const Event& event) {
      now_ = event.time;
      event.handler->fire(event.argument);
    });
    const Event* next = queue_.top();
    const Time limit = queue_.empty() ? std::min(end, background_end) : end;
    if (next == nullptr || next->time >= limit) return;
    step();
  }
}

[[gnu::noinline]] void Scheduler::post(std::uint32_t partition, std::uint64_t order, Time time,
                                       Handler& handler, std::uint64_t argument) {
  const Event& event = outboxes_[partition].emplace_back(Event{order, time, &handler, argument});
  earliest_posted_ = std::min(earliest_posted_, time);
  has_posted_foreground_ |= !event.is_background();
}

void Scheduler::advance_to(Time time) {
  if (time > kEndOfTime) throw ClockOverflow();
  ensure(time >= now_ && time <= next_time(), "the clock moves forward and passes no event");
  while (queue_.top() != nullptr && queue_.top()->time < time) step();
  now_ = time;
}

// The delay is spread evenly over the ranges 50-100 ns, 100-200 ns, and so on up to 51.2 us. The bounds are
// arbitrary.
Time Component::draw_hostile_delay(double probability) {
  constexpr Time kShortest = 50ns;
  constexpr unsigned kDoublings = 10;
  if (!random_.chance(probability)) return {};
  const std::uint64_t range_start = static_cast<std::uint64_t>(kShortest.count())
                                    << random_.below(kDoublings);
  return Time(range_start + random_.below(range_start));
}

}  // namespace verbatim::sim
