// Events that can be moved or cancelled, for objects that may not outlive them, such as a dead process's
// warps.
#pragma once

#include <cstdint>
#include <vector>

#include "emu/sim/scheduler.hpp"

namespace verbatim::gpu {

class Alarm;

class AlarmClock : public sim::Component {
 public:
  using Component::Component;

 private:
  friend class Alarm;
  void fire(std::uint64_t ticket);

  std::vector<Alarm*> alarms_;
  std::vector<std::uint32_t> free_;
  std::uint32_t serial_ = 0;
  sim::Callback<AlarmClock, &AlarmClock::fire> fire_{*this};
};

class Alarm {
 public:
  explicit Alarm(AlarmClock& clock);
  Alarm(const Alarm&) = delete;
  Alarm& operator=(const Alarm&) = delete;
  virtual ~Alarm();

 protected:
  Time clock_time() const { return clock_.now(); }
  // Rings at `time`, unless it is already set to ring sooner.
  void ring_by(Time time);

 private:
  friend class AlarmClock;
  virtual void ring() = 0;

  AlarmClock& clock_;
  std::uint32_t slot_;
  std::uint32_t serial_ = 0;
  Time due_ = kNever;
};

}  // namespace verbatim::gpu
