#include "study/run/observers/progress.hpp"

#include <fmt/core.h>

#include <cmath>
#include <cstdio>

#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

constexpr const char* kEraseLine = "\r\033[K";

std::string show_wait(double seconds) {
  return seconds < 120 ? fmt::format("{:.0f} s", seconds) : fmt::format("{:.0f} min", seconds / 60);
}

}  // namespace

std::string describe_progress(std::chrono::duration<double> elapsed, Time simulated,
                              std::optional<double> done) {
  std::string text = fmt::format("{} simulated in {}", show_time(simulated), show_wait(elapsed.count()));
  if (!done || *done <= 0) return text;
  return fmt::format("{:.0f}% done, about {} to go; {}", std::floor(100 * *done),
                     show_wait(std::ceil(elapsed.count() * (1 - *done) / *done)), text);
}

void Progress::show(Time simulated, std::optional<double> done) {
  std::fputs((kEraseLine + describe_progress(Clock::now() - began_, simulated, done)).c_str(), stderr);
  due_ = Clock::now() + 250ms;
  shown_ = true;
}

Progress::~Progress() {
  if (shown_) std::fputs(kEraseLine, stderr);
}

}  // namespace verbatim::study
