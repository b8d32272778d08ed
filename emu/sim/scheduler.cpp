#include "emu/sim/scheduler.hpp"

#include "emu/sim/prefetch.hpp"

namespace verbatim::sim {

void Scheduler::step() {
  const Event event = queue_.pop();
  now_ = event.time;
  event.handler->fire(event.argument);
}

bool Scheduler::run(std::uint64_t limit) {
  for (; limit > 0 && !queue_.empty(); --limit) step();
  return !empty();
}

void Scheduler::run_until(Time end, Time chores_end) {
  while (true) {
    queue_.pop_quickly(end, [this](const Event& event) {
      now_ = event.time;
      event.handler->fire(event.argument);
    });
    const Event* next = queue_.top();
    if (next == nullptr || next->time >= (queue_.empty() ? std::min(end, chores_end) : end)) return;
    step();
  }
}

// A pipeline that takes two events at a step. Those in it have not fired, so their arguments are still valid.
void Scheduler::run_through(std::span<const Event> forecast) {
  constexpr std::size_t kStep = 2;
  for (; forecast.size() >= kStep * (Handler::kDepths + 2); forecast = forecast.subspan(kStep)) {
    for (std::size_t at = 0; at < kStep; ++at) {
      fetch_ahead(forecast[kStep * (Handler::kDepths + 1) + at].handler);
#pragma GCC unroll 4
      for (unsigned depth = 0; depth < Handler::kDepths; ++depth) {
        const Event& event = forecast[kStep * (Handler::kDepths - depth) + at];
        event.handler->anticipate(event.argument, depth);
      }
    }
    run_until(forecast[kStep].time, {});
  }
}

void Scheduler::post(std::uint32_t partition, std::uint64_t order, Time time, Handler& handler,
                     std::uint64_t argument) {
  earliest_posted_ = std::min(earliest_posted_, time);
  posted_orders_ |= order;
  outboxes_[partition].emplace_back(order, time, &handler, argument);
}

void Scheduler::advance_to(Time time) {
  if (time > kEndOfTime) throw ClockOverflow();
  ensure(time >= now_ && time <= next_time(), "the clock moves forward and passes no event");
  while (queue_.top() != nullptr && queue_.top()->time < time) step();
  now_ = time;
}

Time Component::draw_stall(double chance) {
  if (!random_.chance(chance)) return {};
  const std::uint64_t least = std::uint64_t{50'000} << random_.below(10);
  return Time(least + random_.below(least));
}

}  // namespace verbatim::sim
