// InfiniBand's congestion control (annex A10 of its specification). The receiver answers a packet that has
// FECN set with one that has BECN set. Each BECN raises the QP's index (CCTI) into the congestion control
// table (CCT), which holds delays between packets. A timer lowers the index again.
//
// The increase, the limit and a table that grows with the square of the index come from Gran et al., "First
// experiences with congestion control in InfiniBand hardware" (2010). The table's scale and the timer are
// estimates.
#include <algorithm>

#include "emu/nic/congestion/congestion_control.hpp"

namespace verbatim::nic {
namespace {

struct IbccSettings {
  Time ccti_timer = 10us;
  std::uint32_t ccti_increase = 1;
  std::uint32_t ccti_limit = 127;
  std::uint32_t ccti_min = 0;
  std::uint32_t cct_half_rate = 8;  // the index whose delay is one packet's time
};

class IbccLimiter final : public RateLimiter {
 public:
  IbccLimiter(const IbccSettings& settings, Rate line_rate) : settings_(settings), line_rate_(line_rate) {}

  Time ready_at(Time now) override {
    run_expired_timers(now);
    const std::int64_t half_rate_index = settings_.cct_half_rate;
    const Time delay = last_packet_time_ * index_ * index_ / (half_rate_index * half_rate_index);
    const Time next_packet_at = last_sent_at_ + last_packet_time_ + delay;
    return next_packet_at <= now ? now : std::min(next_packet_at, next_tick_);
  }
  void sent(Time now, std::uint32_t wire_bytes) override {
    last_sent_at_ = now;
    last_packet_time_ = line_rate_.time_for(wire_bytes);
  }
  void notified(Time now) override {
    run_expired_timers(now);
    index_ = std::min<std::int64_t>(index_ + settings_.ccti_increase, settings_.ccti_limit);
  }

 private:
  void run_expired_timers(Time now) {
    const std::int64_t ticks = now < next_tick_ ? 0 : (now - next_tick_) / settings_.ccti_timer + 1;
    index_ = std::max<std::int64_t>(index_ - ticks, settings_.ccti_min);
    next_tick_ += ticks * settings_.ccti_timer;
  }

  const IbccSettings& settings_;
  Rate line_rate_;
  std::int64_t index_ = 0;
  Time next_tick_{};
  Time last_sent_at_{};
  Time last_packet_time_{};
};

class Ibcc final : public CongestionControl {
 public:
  explicit Ibcc(const IbccSettings& settings) : settings_(settings) {}
  Time cnp_interval() const override { return {}; }
  std::unique_ptr<RateLimiter> make_limiter(Rate line_rate) const override {
    return std::make_unique<IbccLimiter>(settings_, line_rate);
  }

 private:
  IbccSettings settings_;
};

std::shared_ptr<const CongestionControl> make_ibcc(sim::Parameters& parameters) {
  IbccSettings settings;
  parameters.time("ccti_timer", settings.ccti_timer, 1us);
  parameters.integer("ccti_increase", settings.ccti_increase, 0, 255);
  parameters.integer("ccti_limit", settings.ccti_limit, 0, 1023);
  parameters.integer("ccti_min", settings.ccti_min, 0, settings.ccti_limit);
  parameters.integer("cct_half_rate", settings.cct_half_rate, 1, 1023);
  return std::make_shared<Ibcc>(settings);
}

}  // namespace

CongestionControlKind ibcc_kind() {
  return {.name = "ibcc", .link_layer = fabric::LinkLayer::kInfiniBand, .make = make_ibcc};
}

}  // namespace verbatim::nic
