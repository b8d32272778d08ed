// The two things that can stop a run from outside: a signal, and the wall-clock timeout. While this object
// exists, fatal signals are blocked and only recorded, so that the run can clean up and write its result.
#pragma once

#include <chrono>
#include <csignal>
#include <functional>
#include <optional>

#include "emu/sim/file_descriptor.hpp"

namespace verbatim::supervisor {

class RunLimits {
 public:
  using Clock = std::chrono::steady_clock;

  explicit RunLimits(std::optional<Clock::duration> timeout);
  RunLimits(const RunLimits&) = delete;
  RunLimits& operator=(const RunLimits&) = delete;
  ~RunLimits();

  // Returns a file descriptor that is readable while a signal is pending. SIGCHLD counts too.
  int signal_descriptor() const { return signalfd_.get(); }
  // Returns the signal mask that a child process should start with.
  const sigset_t& original_signal_mask() const { return original_mask_; }

  // Consumes the pending signals, and records any that asks the run to stop.
  void read_signals();
  // Returns the signal that asked the run to stop, or 0.
  int interrupt_signal() const { return interrupt_signal_; }
  bool has_timed_out() const { return Clock::now() >= deadline_; }

  // A run calls this each time it checks its limits. The owner can use it to show progress.
  std::function<void()> on_check = [] {};

 private:
  sigset_t original_mask_{};
  FileDescriptor signalfd_;
  Clock::time_point deadline_;
  int interrupt_signal_ = 0;
};

}  // namespace verbatim::supervisor
