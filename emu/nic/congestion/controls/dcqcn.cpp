#include "emu/nic/congestion/controls/dcqcn.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace verbatim::nic {
namespace {

constexpr double kAlphaScale = 1024;

class ReactionPoint final : public RateLimiter {
 public:
  ReactionPoint(const DcqcnParameters& parameters, Rate line_rate)
      : parameters_(parameters),
        line_rate_(line_rate),
        most_(std::min(line_rate.bits_per_second(),
                       parameters.rpg_max_rate.value_or(line_rate).bits_per_second())),
        target_(most_),
        rate_(line_rate) {}

  Time ready_at(Time now) override {
    run_timer(now);
    const Time paced = last_sent_ + rate_.time_for(last_bytes_);
    return paced <= now ? now : std::min({paced, next_increase_, pending_cut_});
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
    const Time period = parameters_.rate_reduce_monitor_period;
    const bool first = !limiting() && pending_cut_ == kNever;
    if (first) {
      alpha_ = parameters_.initial_alpha_value / kAlphaScale;
      alpha_period_began_ = first_notified_ = now;
    } else {
      update_alpha(now);
    }
    notified_in_period_ = true;
    if (parameters_.cut_at_period_end && period > Time{}) {
      pending_cut_ = now + period - (now - first_notified_) % period;
    } else if (now >= next_cut_) {
      cut(now);
    }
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
    notified_in_period_ = false;
  }

  void cut(Time now) {
    const double current = rate_.bits_per_second();
    if (parameters_.clamp_tgt_rate || byte_steps_ > 0 ||
        (parameters_.clamp_tgt_rate_after_time_inc && timer_steps_ > 0)) {
      target_ = std::min(most_, current);
    }
    const double share = std::ldexp(alpha_ * kAlphaScale, -static_cast<int>(parameters_.rpg_gd));
    const double factor = std::max(1 - share, parameters_.rpg_min_dec_fac / 100.0);
    double next = std::max(current * factor, parameters_.rpg_min_rate.bits_per_second());
    if (!limiting() && parameters_.rate_to_set_on_first_cnp)
      next = parameters_.rate_to_set_on_first_cnp->bits_per_second();
    rate_ = Rate(std::min(most_, next));
    timer_steps_ = byte_steps_ = 0;
    bytes_ = 0;
    next_cut_ = now + parameters_.rate_reduce_monitor_period;
    next_increase_ = now + parameters_.rpg_time_reset;
  }

  void run_timer(Time now) {
    while (std::min(next_increase_, pending_cut_) <= now) {
      if (pending_cut_ <= next_increase_) {
        update_alpha(pending_cut_);
        cut(std::exchange(pending_cut_, kNever));
      } else {
        next_increase_ += parameters_.rpg_time_reset;
        increase(timer_steps_);
      }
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
      target_ = std::min(most_, target_ + step.bits_per_second());
    }
    rate_ = Rate((rate_.bits_per_second() + target_) / 2);
    // Averaging never quite arrives. Within 1 Mb/s, the firmware's unit, the limiter is released.
    if (most_ - rate_.bits_per_second() < 1e6) {
      rate_ = line_rate_;
      target_ = most_;
      next_increase_ = kNever;
    }
  }

  const DcqcnParameters& parameters_;
  Rate line_rate_;
  double most_;
  double target_;
  double alpha_ = 0;
  Rate rate_;
  Time last_sent_{};
  Time alpha_period_began_{};
  Time first_notified_{};
  Time next_cut_{};
  Time pending_cut_ = kNever;
  Time next_increase_ = kNever;
  std::uint64_t bytes_ = 0;
  std::uint32_t last_bytes_ = 0;
  std::uint32_t timer_steps_ = 0;
  std::uint32_t byte_steps_ = 0;
  bool notified_in_period_ = false;
};

std::shared_ptr<const CongestionControl> make(sim::Parameters& read) {
  const std::string_view preset = read.choice("preset", {"mlx5", "paper", "hpcc"});
  DcqcnParameters p;
  if (preset != "mlx5") p = preset == "paper" ? DcqcnParameters::paper() : DcqcnParameters::hpcc();
  read.priorities("enable", p.enable);
  read.time("min_time_between_cnps", p.min_time_between_cnps, {});
  read.integer("cnp_dscp", p.cnp_dscp, 0, 63);
  read.integer("cnp_802p_prio", p.cnp_802p_prio, 0, 7);
  read.time("rate_reduce_monitor_period", p.rate_reduce_monitor_period, {});
  read.flag("cut_at_period_end", p.cut_at_period_end);
  read.rate_or_zero("rate_to_set_on_first_cnp", p.rate_to_set_on_first_cnp);
  read.integer("rpg_gd", p.rpg_gd, 1, 15);
  read.integer("rpg_min_dec_fac", p.rpg_min_dec_fac, 1, 100);
  read.rate("rpg_min_rate", p.rpg_min_rate);
  read.flag("clamp_tgt_rate", p.clamp_tgt_rate);
  read.flag("clamp_tgt_rate_after_time_inc", p.clamp_tgt_rate_after_time_inc);
  read.time("rpg_time_reset", p.rpg_time_reset, 1us);
  read.size("rpg_byte_reset", p.rpg_byte_reset);
  read.integer("rpg_threshold", p.rpg_threshold, 0, 31);
  read.rate("rpg_ai_rate", p.rpg_ai_rate);
  read.rate("rpg_hai_rate", p.rpg_hai_rate);
  read.rate_or_zero("rpg_max_rate", p.rpg_max_rate);
  read.integer("initial_alpha_value", p.initial_alpha_value, 0, 1024);
  read.integer("dce_tcp_g", p.dce_tcp_g, 0, 1024);
  read.time("dce_tcp_rtt", p.dce_tcp_rtt, 1ns);
  return std::make_shared<Dcqcn>(p);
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

CongestionControlKind dcqcn_kind() { return {"dcqcn", fabric::LinkLayer::kEthernet, make}; }

void Dcqcn::classify_cnp(fabric::Route& route) const {
  route.priority = static_cast<std::uint8_t>(parameters_.cnp_802p_prio);
  route.traffic_class = static_cast<std::uint8_t>(parameters_.cnp_dscp << 2);
}

std::unique_ptr<RateLimiter> Dcqcn::make_limiter(Rate line_rate) const {
  return std::make_unique<ReactionPoint>(parameters_, line_rate);
}

}  // namespace verbatim::nic
