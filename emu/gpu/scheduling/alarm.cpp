#include "emu/gpu/scheduling/alarm.hpp"

namespace verbatim::gpu {

void AlarmClock::fire(std::uint64_t ticket) {
  Alarm* alarm = alarms_[ticket >> 32];
  if (alarm == nullptr || alarm->serial_ != static_cast<std::uint32_t>(ticket) || alarm->due_ != now())
    return;
  alarm->due_ = kNever;
  alarm->ring();
}

Alarm::Alarm(AlarmClock& clock) : clock_(clock), slot_(static_cast<std::uint32_t>(clock.alarms_.size())) {
  if (clock.free_.empty()) {
    clock.alarms_.push_back(this);
    return;
  }
  slot_ = clock.free_.back();
  clock.free_.pop_back();
  clock.alarms_[slot_] = this;
}

Alarm::~Alarm() {
  clock_.alarms_[slot_] = nullptr;
  clock_.free_.push_back(slot_);
}

void Alarm::ring_by(Time time) {
  if (time >= due_) return;
  due_ = time;
  serial_ = ++clock_.serial_;
  clock_.schedule(time, clock_.fire_, std::uint64_t{slot_} << 32 | serial_);
}

}  // namespace verbatim::gpu
