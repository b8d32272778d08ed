// A line on the terminal, rewritten as a long run goes on.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "emu/sim/units.hpp"

namespace verbatim::study {

class Progress {
 public:
  using Clock = std::chrono::steady_clock;

  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  bool is_due() const { return Clock::now() >= due_; }
  // `done` runs from 0 to 1, if the run's work is known.
  void show(Time simulated, std::optional<double> done);

 private:
  Clock::time_point began_ = Clock::now();
  Clock::time_point due_ = began_ + 2s;
  bool shown_ = false;
};

// As in "25% done, about 6 s to go; 1.2 ms simulated in 2 s".
std::string describe_progress(std::chrono::duration<double> elapsed, Time simulated,
                              std::optional<double> done);

}  // namespace verbatim::study
