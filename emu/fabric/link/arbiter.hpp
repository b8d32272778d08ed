// Chooses which of a port's ready priorities sends next. A priority is ready if it has a packet, and flow
// control does not hold it up. On Ethernet this is ETS (IEEE 802.1Qaz). On InfiniBand it stands for the two
// arbitration tables, with no limit on the high-priority one.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <memory>
#include <optional>

#include "emu/fabric/packet/route.hpp"

namespace verbatim::fabric {

struct Arbitration {
  // These priorities go before the others, the highest first. NVIDIA's RoCE preset sends CNPs on priority 6.
  std::uint8_t strict = priority_bit(6) | priority_bit(7);
  // The other priorities share the bytes in these proportions. Without weights they take turns, a packet
  // each.
  std::optional<std::array<std::uint8_t, kPriorities>> weights{};
};

class Arbiter {
 public:
  // `ready` has one bit for each priority, and is not 0.
  unsigned choose(const Arbitration& rules, unsigned ready) {
    if ((ready & rules.strict) != 0) return std::bit_width(ready & rules.strict) - 1U;
    if (rules.weights) return choose_by_weight(ready);
    const unsigned after_last = ready & (~1U << last_chosen_);
    last_chosen_ = static_cast<std::uint8_t>(std::countr_zero(after_last != 0 ? after_last : ready));
    return last_chosen_;
  }
  // Counts the bytes that a priority has sent against its share.
  void charge(const Arbitration& rules, unsigned priority, std::uint64_t bytes) {
    if (virtual_times_) advance_virtual_time(rules, priority, bytes);
  }

 private:
  // Start-time fair queueing (Goyal, Vin and Cheng, 1996). Virtual time is in bytes divided by weight.
  struct VirtualTimes {
    std::array<double, kPriorities> finish{};
    double now = 0;
  };
  unsigned choose_by_weight(unsigned ready);
  void advance_virtual_time(const Arbitration& rules, unsigned priority, std::uint64_t bytes);

  std::unique_ptr<VirtualTimes> virtual_times_;  // only with weights
  std::uint8_t last_chosen_ = 0;
};

}  // namespace verbatim::fabric
