#pragma once

#include <chrono>
#include <csignal>
#include <functional>
#include <optional>

#include "emu/sim/descriptor.hpp"

namespace verbatim::supervisor {

// The two things that stop a run from outside: a signal and the wall clock. While this object lives, signals
// are only noted, so that the run can clean up.
class Limits {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Limits(std::optional<Clock::duration> timeout);
  Limits(const Limits&) = delete;
  Limits& operator=(const Limits&) = delete;
  ~Limits();

  // Readable when a signal has come, SIGCHLD included.
  int descriptor() const { return signals_.get(); }
  // What a child should start with.
  const sigset_t& original_mask() const { return original_mask_; }

  void read_signals();
  // A run calls this often, so that it can show its progress.
  std::function<void()> look_up = [] {};
  // The signal that asked the run to stop, or 0.
  int interrupt() const { return interrupt_; }
  bool timed_out() const { return Clock::now() >= deadline_; }

 private:
  sigset_t original_mask_{};
  Descriptor signals_;
  Clock::time_point deadline_;
  int interrupt_ = 0;
};

}  // namespace verbatim::supervisor
