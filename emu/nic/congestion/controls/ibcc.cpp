// InfiniBand's congestion control (annex A10 of its specification). A packet with FECN set is answered by one
// with BECN. Each of those moves the QP further into a table of delays between packets, and a timer moves it
// back.
//
// The increase and the limit are those of Gran et al., "First experiences with congestion control in
// InfiniBand hardware" (2010), and so is a table that grows with the square. Its scale and the timer are
// estimates.
#include <algorithm>

#include "emu/nic/congestion/congestion_control.hpp"

namespace verbatim::nic {
namespace {

struct Settings {
  Time ccti_timer = 10us;
  std::uint32_t ccti_increase = 1;
  std::uint32_t ccti_limit = 127;
  std::uint32_t ccti_min = 0;
  std::uint32_t cct_half_rate = 8;  // the index whose delay is one packet's time
};

class Throttle final : public RateLimiter {
 public:
  Throttle(const Settings& settings, Rate line_rate) : settings_(settings), line_rate_(line_rate) {}

  Time ready_at(Time now) override {
    run_timer(now);
    const std::int64_t half = settings_.cct_half_rate;
    const Time paced = last_sent_ + last_length_ + last_length_ * index_ * index_ / (half * half);
    return paced <= now ? now : std::min(paced, next_tick_);
  }
  void sent(Time now, std::uint32_t wire_bytes) override {
    last_sent_ = now;
    last_length_ = line_rate_.time_for(wire_bytes);
  }
  void notified(Time now) override {
    run_timer(now);
    index_ = std::min<std::int64_t>(index_ + settings_.ccti_increase, settings_.ccti_limit);
  }

 private:
  void run_timer(Time now) {
    const std::int64_t ticks = now < next_tick_ ? 0 : (now - next_tick_) / settings_.ccti_timer + 1;
    index_ = std::max<std::int64_t>(index_ - ticks, settings_.ccti_min);
    next_tick_ += ticks * settings_.ccti_timer;
  }

  const Settings& settings_;
  Rate line_rate_;
  std::int64_t index_ = 0;
  Time next_tick_{};
  Time last_sent_{};
  Time last_length_{};
};

class Ibcc final : public CongestionControl {
 public:
  explicit Ibcc(const Settings& settings) : settings_(settings) {}
  Time cnp_interval() const override { return {}; }
  std::unique_ptr<RateLimiter> make_limiter(Rate line_rate) const override {
    return std::make_unique<Throttle>(settings_, line_rate);
  }

 private:
  Settings settings_;
};

std::shared_ptr<const CongestionControl> make(sim::Parameters& parameters) {
  Settings settings;
  parameters.time("ccti_timer", settings.ccti_timer, 1us);
  parameters.integer("ccti_increase", settings.ccti_increase, 0, 255);
  parameters.integer("ccti_limit", settings.ccti_limit, 0, 1023);
  parameters.integer("ccti_min", settings.ccti_min, 0, settings.ccti_limit);
  parameters.integer("cct_half_rate", settings.cct_half_rate, 1, 1023);
  return std::make_shared<Ibcc>(settings);
}

}  // namespace

CongestionControlKind ibcc_kind() { return {"ibcc", fabric::LinkLayer::kInfiniBand, make}; }

}  // namespace verbatim::nic
