#include "emu/nic/dcqcn.hpp"

#include <algorithm>
#include <cmath>

namespace verbatim::nic {
namespace {

constexpr double kAlphaScale = 1024;

class ReactionPoint final : public RateLimiter {
 public:
  ReactionPoint(const DcqcnParameters& parameters, Rate line_rate)
      : parameters_(parameters), line_(line_rate.bits_per_second()), target_(line_), rate_(line_rate) {}

  Time ready_at(Time now) override {
    run_timer(now);
    const Time paced = last_sent_ + rate_.time_for(last_bytes_);
    return paced <= now ? now : std::min(paced, next_increase_);
  }

  void sent(Time now, std::uint32_t wire_bytes) override {
    last_sent_ = now;
    last_bytes_ = wire_bytes;
    if (parameters_.rpg_byte_reset == 0 || !limiting()) return;
    bytes_ += wire_bytes;
    if (bytes_ < parameters_.rpg_byte_reset) return;
    bytes_ = 0;
    increase(byte_steps_);
  }

  void notified(Time now) override {
    run_timer(now);
    if (!limiting()) {
      alpha_ = parameters_.initial_alpha_value / kAlphaScale;
      alpha_period_began_ = now;
    } else {
      update_alpha(now);
    }
    notified_in_period_ = true;
    if (now >= next_cut_) cut(now);
  }

 private:
  bool limiting() const { return next_increase_ != kNever; }

  // Each period moves alpha towards 1 if it had a CNP, and towards 0 if not.
  void update_alpha(Time now) {
    const std::int64_t periods = (now - alpha_period_began_) / parameters_.dce_tcp_rtt;
    if (periods == 0) return;
    const double keep = parameters_.dce_tcp_g / kAlphaScale;
    alpha_ = keep * alpha_ + (notified_in_period_ ? 1 - keep : 0);
    alpha_ *= std::pow(keep, static_cast<double>(periods - 1));
    alpha_period_began_ += periods * parameters_.dce_tcp_rtt;
  }

  void cut(Time now) {
    const double current = rate_.bits_per_second();
    if (parameters_.clamp_tgt_rate || byte_steps_ > 0 ||
        (parameters_.clamp_tgt_rate_after_time_inc && timer_steps_ > 0)) {
      target_ = current;
    }
    const double share = std::ldexp(alpha_ * kAlphaScale, -static_cast<int>(parameters_.rpg_gd));
    const double factor = std::max(1 - share, parameters_.rpg_min_dec_fac / 100.0);
    rate_ = Rate(std::min(line_, std::max(current * factor, parameters_.rpg_min_rate.bits_per_second())));
    timer_steps_ = byte_steps_ = 0;
    bytes_ = 0;
    next_cut_ = now + parameters_.rate_reduce_monitor_period;
    next_increase_ = now + parameters_.rpg_time_reset;
  }

  void run_timer(Time now) {
    while (next_increase_ <= now) {
      next_increase_ += parameters_.rpg_time_reset;
      increase(timer_steps_);
    }
  }

  // Fast recovery until one counter passes the threshold, additive increase until both have, then hyper.
  void increase(std::uint32_t& steps) {
    ++steps;
    const std::uint32_t threshold = parameters_.rpg_threshold;
    const bool hyper = parameters_.rpg_byte_reset == 0 ? timer_steps_ > threshold + 1
                                                       : std::min(timer_steps_, byte_steps_) > threshold;
    if (std::max(timer_steps_, byte_steps_) > threshold) {
      const Rate step = hyper ? parameters_.rpg_hai_rate : parameters_.rpg_ai_rate;
      target_ = std::min(line_, target_ + step.bits_per_second());
    }
    rate_ = Rate((rate_.bits_per_second() + target_) / 2);
    // Averaging never quite arrives. Within 1 Mb/s, the firmware's unit, the limiter is released.
    if (line_ - rate_.bits_per_second() < 1e6) {
      rate_ = Rate(line_);
      target_ = line_;
      next_increase_ = kNever;
    }
  }

  const DcqcnParameters& parameters_;
  double line_;
  double target_;
  double alpha_ = 0;
  Rate rate_;
  Time last_sent_{};
  Time alpha_period_began_{};
  Time next_cut_{};
  Time next_increase_ = kNever;
  std::uint64_t bytes_ = 0;
  std::uint32_t last_bytes_ = 0;
  std::uint32_t timer_steps_ = 0;
  std::uint32_t byte_steps_ = 0;
  bool notified_in_period_ = false;
};

}  // namespace

DcqcnParameters DcqcnParameters::paper() {
  return {.min_time_between_cnps = 50us,
          .rate_reduce_monitor_period = 0us,
          .clamp_tgt_rate = true,
          .rpg_time_reset = 55us,
          .rpg_byte_reset = 10'000'000,
          .rpg_threshold = 5,
          .rpg_ai_rate = Rate::mbps(40),
          .rpg_hai_rate = Rate::mbps(200),
          .initial_alpha_value = 1024,
          .dce_tcp_g = 1020,
          .dce_tcp_rtt = 55us};
}

DcqcnParameters DcqcnParameters::hpcc() {
  return {.min_time_between_cnps = 0us,
          .rpg_min_rate = Rate::gbps(1),
          .rpg_byte_reset = 0,
          .rpg_ai_rate = Rate::mbps(20),
          .rpg_hai_rate = Rate::mbps(200),
          .initial_alpha_value = 1024,
          .dce_tcp_g = 1020};
}

std::unique_ptr<RateLimiter> Dcqcn::make_limiter(Rate line_rate) const {
  return std::make_unique<ReactionPoint>(parameters_, line_rate);
}

}  // namespace verbatim::nic
