// Sharing a link by weight. Each priority has a virtual finish time, which advances by the bytes that it
// sends divided by its weight. The ready priority with the earliest finish time sends next.
#include "emu/fabric/link/arbiter.hpp"

#include <algorithm>

namespace verbatim::fabric {

unsigned Arbiter::choose_by_weight(unsigned ready) {
  if (!virtual_times_) virtual_times_ = std::make_unique<VirtualTimes>();
  const auto& finish = virtual_times_->finish;
  auto best = static_cast<unsigned>(std::countr_zero(ready));
  for (unsigned priority = best + 1; priority < kPriorities; ++priority) {
    if (has_priority(ready, priority) && finish[priority] < finish[best]) best = priority;
  }
  return best;
}

void Arbiter::advance_virtual_time(const Arbitration& rules, unsigned priority, std::uint64_t bytes) {
  if (has_priority(rules.strict, priority)) return;
  constexpr double kMinWeight = 1e-3;  // a weight of 0 still gets what the others leave
  const double weight = std::max<double>((*rules.weights)[priority], kMinWeight);
  VirtualTimes& times = *virtual_times_;
  times.now = std::max(times.now, times.finish[priority]);
  times.finish[priority] = times.now + static_cast<double>(bytes) / weight;
}

}  // namespace verbatim::fabric
