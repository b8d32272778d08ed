// Chooses among the priorities that are ready: ETS (IEEE 802.1Qaz) on Ethernet, and the two arbitration
// tables of InfiniBand, with no limit on the high one.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <memory>
#include <optional>

#include "emu/fabric/packet/packet.hpp"

namespace verbatim::fabric {

struct Arbitration {
  // These go first, the highest of them before all. NVIDIA's RoCE preset serves CNPs so, on priority 6.
  std::uint8_t strict = 0b1100'0000;
  // The others share bytes in these proportions. Without them they take turns, a packet each.
  std::optional<std::array<std::uint8_t, kPriorities>> weights{};
};

class Arbiter {
 public:
  unsigned choose(const Arbitration& rules, unsigned ready) {
    if ((ready & rules.strict) != 0) return std::bit_width(ready & rules.strict) - 1U;
    if (rules.weights) return least_served(ready);
    const unsigned later = ready & (~1U << last_served_);
    last_served_ = static_cast<std::uint8_t>(std::countr_zero(later != 0 ? later : ready));
    return last_served_;
  }
  void charge(const Arbitration& rules, unsigned priority, std::uint64_t bytes) {
    if (shares_) add(rules, priority, bytes);
  }

 private:
  // Start-time fair queueing (Goyal, Vin and Cheng, 1996), in bytes over weight.
  struct Shares {
    std::array<double, kPriorities> finish{};
    double now = 0;
  };
  unsigned least_served(unsigned ready);
  void add(const Arbitration& rules, unsigned priority, std::uint64_t bytes);

  std::unique_ptr<Shares> shares_;
  std::uint8_t last_served_ = 0;
};

}  // namespace verbatim::fabric
