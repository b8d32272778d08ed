#include "emu/fabric/link/arbiter.hpp"

#include <algorithm>

namespace verbatim::fabric {

unsigned Arbiter::least_served(unsigned ready) {
  if (!shares_) shares_ = std::make_unique<Shares>();
  auto best = static_cast<unsigned>(std::countr_zero(ready));
  for (unsigned other = best + 1; other < kPriorities; ++other) {
    if ((ready >> other & 1U) != 0 && shares_->finish[other] < shares_->finish[best]) best = other;
  }
  return best;
}

void Arbiter::add(const Arbitration& rules, unsigned priority, std::uint64_t bytes) {
  if ((rules.strict >> priority & 1U) != 0) return;
  constexpr double kLeftovers = 1e-3;  // what a weight of 0 gets
  shares_->now = std::max(shares_->now, shares_->finish[priority]);
  shares_->finish[priority] =
      shares_->now + static_cast<double>(bytes) / std::max<double>((*rules.weights)[priority], kLeftovers);
}

}  // namespace verbatim::fabric
