// The progress line that a long run shows on the terminal and rewrites in place.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "emu/sim/units.hpp"

namespace verbatim::study {

// Writes to standard error. The destructor erases the line.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  // Returns whether it is time to call show().
  bool is_due() const { return Clock::now() >= next_update_; }
  // `fraction_done` runs from 0 to 1. It is unset if the run's total work is unknown.
  void show(Time simulated, std::optional<double> fraction_done);

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr auto kInitialDelay = 2s;  // A short run shows no progress at all.
  static constexpr auto kUpdateInterval = 250ms;

  Clock::time_point start_ = Clock::now();
  Clock::time_point next_update_ = start_ + kInitialDelay;
  bool is_visible_ = false;
};

// Returns the text of the line, as in "25% done, about 6 s to go; 1.2 ms simulated in 2 s".
std::string describe_progress(std::chrono::duration<double> elapsed, Time simulated,
                              std::optional<double> fraction_done);

}  // namespace verbatim::study
