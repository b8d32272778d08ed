#include "emu/nic/congestion/controls/dcqcn.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "emu/nic/port/address.hpp"

namespace verbatim::nic {
namespace {

constexpr double kAlphaScale = 1024;  // the firmware keeps alpha as an integer out of this

// The sender's side of DCQCN, for one QP. dcqcn.hpp describes the parameters. Alpha estimates how congested
// the path is, from 0 to 1. A CNP cuts the rate in proportion to alpha. A timer and a byte counter then raise
// the rate towards a target, in steps.
class ReactionPoint final : public RateLimiter {
 public:
  ReactionPoint(const DcqcnParameters& parameters, Rate line_rate)
      : parameters_(parameters),
        line_rate_(line_rate),
        max_rate_(std::min(line_rate.bits_per_second(),
                           parameters.rpg_max_rate.value_or(line_rate).bits_per_second())),
        target_rate_(max_rate_),
        rate_(line_rate) {}

  Time ready_at(Time now) override {
    run_expired_timers(now);
    const Time next_packet_at = last_sent_at_ + rate_.time_for(last_packet_bytes_);
    return next_packet_at <= now ? now : std::min({next_packet_at, next_increase_at_, pending_cut_at_});
  }

  void sent(Time now, std::uint32_t wire_bytes) override {
    last_sent_at_ = now;
    last_packet_bytes_ = wire_bytes;
    if (parameters_.rpg_byte_reset == 0 || !is_limiting()) return;
    bytes_since_step_ += wire_bytes;
    if (bytes_since_step_ < parameters_.rpg_byte_reset) return;
    bytes_since_step_ = 0;
    increase(byte_steps_);
  }

  void notified(Time now) override {
    run_expired_timers(now);
    const Time period = parameters_.rate_reduce_monitor_period;
    const bool is_first_cnp = !is_limiting() && pending_cut_at_ == kNever;
    if (is_first_cnp) {
      alpha_ = parameters_.initial_alpha_value / kAlphaScale;
      alpha_period_start_ = now;
      first_cnp_at_ = now;
    } else {
      update_alpha(now);
    }
    has_cnp_in_period_ = true;
    if (parameters_.cut_at_period_end && period > Time{}) {
      pending_cut_at_ = now + period - (now - first_cnp_at_) % period;
    } else if (now >= earliest_cut_at_) {
      cut(now);
    }
  }

 private:
  bool is_limiting() const { return next_increase_at_ != kNever; }

  // Each period moves alpha towards 1 if it had a CNP, and towards 0 if not.
  void update_alpha(Time now) {
    const std::int64_t periods = (now - alpha_period_start_) / parameters_.dce_tcp_rtt;
    if (periods == 0) return;
    const double old_weight = parameters_.dce_tcp_g / kAlphaScale;
    alpha_ = old_weight * alpha_ + (has_cnp_in_period_ ? 1 - old_weight : 0);
    alpha_ *= std::pow(old_weight, static_cast<double>(periods - 1));
    alpha_period_start_ += periods * parameters_.dce_tcp_rtt;
    has_cnp_in_period_ = false;
  }

  void cut(Time now) {
    const double current = rate_.bits_per_second();
    if (parameters_.clamp_tgt_rate || byte_steps_ > 0 ||
        (parameters_.clamp_tgt_rate_after_time_inc && timer_steps_ > 0)) {
      target_rate_ = std::min(max_rate_, current);
    }
    const double cut_fraction = std::ldexp(alpha_ * kAlphaScale, -static_cast<int>(parameters_.rpg_gd));
    const double factor = std::max(1 - cut_fraction, parameters_.rpg_min_dec_fac / 100.0);
    double next = std::max(current * factor, parameters_.rpg_min_rate.bits_per_second());
    if (!is_limiting() && parameters_.rate_to_set_on_first_cnp)
      next = parameters_.rate_to_set_on_first_cnp->bits_per_second();
    rate_ = Rate(std::min(max_rate_, next));
    timer_steps_ = 0;
    byte_steps_ = 0;
    bytes_since_step_ = 0;
    earliest_cut_at_ = now + parameters_.rate_reduce_monitor_period;
    next_increase_at_ = now + parameters_.rpg_time_reset;
  }

  void run_expired_timers(Time now) {
    while (std::min(next_increase_at_, pending_cut_at_) <= now) {
      if (pending_cut_at_ <= next_increase_at_) {
        update_alpha(pending_cut_at_);
        cut(std::exchange(pending_cut_at_, kNever));
      } else {
        next_increase_at_ += parameters_.rpg_time_reset;
        increase(timer_steps_);
      }
    }
  }

  // Each step moves the rate halfway to the target. There are three phases. Fast recovery leaves the target
  // alone, and lasts until one of the two step counters passes the threshold. Additive increase raises the
  // target by a small step, and lasts until both have passed it. Hyper increase follows, with a larger step.
  // Without a byte counter, additive increase lasts for one step of the timer.
  void increase(std::uint32_t& steps) {
    ++steps;
    const std::uint32_t threshold = parameters_.rpg_threshold;
    const bool is_hyper = parameters_.rpg_byte_reset == 0 ? timer_steps_ > threshold + 1
                                                          : std::min(timer_steps_, byte_steps_) > threshold;
    if (std::max(timer_steps_, byte_steps_) > threshold) {
      const Rate step = is_hyper ? parameters_.rpg_hai_rate : parameters_.rpg_ai_rate;
      target_rate_ = std::min(max_rate_, target_rate_ + step.bits_per_second());
    }
    rate_ = Rate((rate_.bits_per_second() + target_rate_) / 2);
    // Averaging never quite reaches the maximum, so the limit is lifted within 1 Mb/s, which is the
    // firmware's unit.
    if (max_rate_ - rate_.bits_per_second() < Rate::mbps(1).bits_per_second()) {
      rate_ = line_rate_;
      target_rate_ = max_rate_;
      next_increase_at_ = kNever;
    }
  }

  const DcqcnParameters& parameters_;
  Rate line_rate_;
  double max_rate_;     // in bits per second
  double target_rate_;  // in bits per second
  double alpha_ = 0;
  Rate rate_;
  Time last_sent_at_{};
  Time alpha_period_start_{};
  Time first_cnp_at_{};
  Time earliest_cut_at_{};
  Time pending_cut_at_ = kNever;
  Time next_increase_at_ = kNever;  // kNever while the QP is not limited
  std::uint64_t bytes_since_step_ = 0;
  std::uint32_t last_packet_bytes_ = 0;
  std::uint32_t timer_steps_ = 0;
  std::uint32_t byte_steps_ = 0;
  bool has_cnp_in_period_ = false;
};

std::shared_ptr<const CongestionControl> make_dcqcn(sim::Parameters& parameters) {
  const std::string_view preset = parameters.choice("preset", {"mlx5", "paper", "hpcc"});
  DcqcnParameters values;
  if (preset != "mlx5") values = preset == "paper" ? DcqcnParameters::paper() : DcqcnParameters::hpcc();
  parameters.priorities("enable", values.enable);
  parameters.time("min_time_between_cnps", values.min_time_between_cnps, {});
  parameters.integer("cnp_dscp", values.cnp_dscp, 0, 63);
  parameters.integer("cnp_802p_prio", values.cnp_802p_prio, 0, 7);
  parameters.time("rate_reduce_monitor_period", values.rate_reduce_monitor_period, {});
  parameters.flag("cut_at_period_end", values.cut_at_period_end);
  parameters.rate_or_zero("rate_to_set_on_first_cnp", values.rate_to_set_on_first_cnp);
  parameters.integer("rpg_gd", values.rpg_gd, 1, 15);
  parameters.integer("rpg_min_dec_fac", values.rpg_min_dec_fac, 1, 100);
  parameters.rate("rpg_min_rate", values.rpg_min_rate);
  parameters.flag("clamp_tgt_rate", values.clamp_tgt_rate);
  parameters.flag("clamp_tgt_rate_after_time_inc", values.clamp_tgt_rate_after_time_inc);
  parameters.time("rpg_time_reset", values.rpg_time_reset, 1us);
  parameters.size("rpg_byte_reset", values.rpg_byte_reset);
  parameters.integer("rpg_threshold", values.rpg_threshold, 0, 31);
  parameters.rate("rpg_ai_rate", values.rpg_ai_rate);
  parameters.rate("rpg_hai_rate", values.rpg_hai_rate);
  parameters.rate_or_zero("rpg_max_rate", values.rpg_max_rate);
  parameters.integer("initial_alpha_value", values.initial_alpha_value, 0, 1024);
  parameters.integer("dce_tcp_g", values.dce_tcp_g, 0, 1024);
  parameters.time("dce_tcp_rtt", values.dce_tcp_rtt, 1ns);
  return std::make_shared<Dcqcn>(values);
}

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
          .cut_at_period_end = true,
          .rpg_min_rate = Rate::gbps(1),
          .rpg_byte_reset = 0,
          .rpg_ai_rate = Rate::mbps(20),
          .rpg_hai_rate = Rate::mbps(200),
          .initial_alpha_value = 1024,
          .dce_tcp_g = 1020};
}

CongestionControlKind dcqcn_kind() {
  return {.name = "dcqcn", .link_layer = fabric::LinkLayer::kEthernet, .make = make_dcqcn};
}

void Dcqcn::classify_cnp(fabric::Route& route) const {
  route.priority = static_cast<std::uint8_t>(parameters_.cnp_802p_prio);
  route.traffic_class = static_cast<std::uint8_t>(parameters_.cnp_dscp << kEcnBits);
}

std::unique_ptr<RateLimiter> Dcqcn::make_limiter(Rate line_rate) const {
  return std::make_unique<ReactionPoint>(parameters_, line_rate);
}

}  // namespace verbatim::nic
