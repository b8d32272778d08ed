#include "emu/gpu/scheduling/timer.hpp"

namespace verbatim::gpu {

void TimerService::on_event(std::uint64_t event_tag) {
  Timer* timer = timers_[event_tag >> 32];
  const auto event_id = static_cast<std::uint32_t>(event_tag);
  // The event is out of date if its timer has since been destroyed or set to an earlier time.
  if (timer == nullptr || timer->event_id_ != event_id || timer->deadline_ != now()) return;
  timer->deadline_ = kNever;
  timer->on_timer();
}

Timer::Timer(TimerService& service)
    : service_(service), timer_index_(static_cast<std::uint32_t>(service.timers_.size())) {
  if (service.free_indexes_.empty()) {
    service.timers_.push_back(this);
    return;
  }
  timer_index_ = service.free_indexes_.back();
  service.free_indexes_.pop_back();
  service.timers_[timer_index_] = this;
}

Timer::~Timer() {
  service_.timers_[timer_index_] = nullptr;
  service_.free_indexes_.push_back(timer_index_);
}

void Timer::fire_no_later_than(Time time) {
  if (time >= deadline_) return;
  deadline_ = time;
  event_id_ = ++service_.last_event_id_;
  const std::uint64_t event_tag = std::uint64_t{timer_index_} << 32 | event_id_;
  service_.schedule(time, service_.event_handler_, event_tag);
}

}  // namespace verbatim::gpu
