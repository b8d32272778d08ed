#include "study/run/observers/progress.hpp"

#include <fmt/core.h>

#include <cmath>
#include <cstdio>

#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

// A carriage return, followed by the ANSI sequence that clears the rest of the line.
constexpr const char* kEraseLine = "\r\033[K";

std::string format_wall_time(double seconds) {
  return seconds < 120 ? fmt::format("{:.0f} s", seconds) : fmt::format("{:.0f} min", seconds / 60);
}

}  // namespace

std::string describe_progress(std::chrono::duration<double> elapsed, Time simulated,
                              std::optional<double> fraction_done) {
  std::string times =
      fmt::format("{} simulated in {}", show_time(simulated), format_wall_time(elapsed.count()));
  if (!fraction_done || *fraction_done <= 0) return times;
  const double remaining_seconds = std::ceil(elapsed.count() * (1 - *fraction_done) / *fraction_done);
  return fmt::format("{:.0f}% done, about {} to go; {}", std::floor(100 * *fraction_done),
                     format_wall_time(remaining_seconds), times);
}

void ProgressLine::show(Time simulated, std::optional<double> fraction_done) {
  const std::string line = kEraseLine + describe_progress(Clock::now() - start_, simulated, fraction_done);
  std::fputs(line.c_str(), stderr);
  next_update_ = Clock::now() + kUpdateInterval;
  is_visible_ = true;
}

ProgressLine::~ProgressLine() {
  if (is_visible_) std::fputs(kEraseLine, stderr);
}

}  // namespace verbatim::study
