// DCQCN (Zhu et al., SIGCOMM 2015), with mlx5's parameters under their sysfs names. A congestion notification
// packet (CNP) cuts a sender's rate in proportion to alpha, its estimate of congestion. A timer and a byte
// counter then raise the rate in steps, towards a target rate.
#pragma once

#include <cstdint>

#include "emu/nic/congestion/congestion_control.hpp"

namespace verbatim::nic {

// The defaults were read from a ConnectX-5.
struct DcqcnParameters {
  std::uint8_t enable = fabric::kAllPriorities;  // a set of priorities
  Time min_time_between_cnps = 4us;
  std::uint32_t cnp_dscp = 48;
  std::uint32_t cnp_802p_prio = 6;

  Time rate_reduce_monitor_period = 4us;  // at most one cut in this time
  bool cut_at_period_end = false;         // as HPCC's model does, instead of at once; not in sysfs
  std::optional<Rate> rate_to_set_on_first_cnp{};
  std::uint32_t rpg_gd = 11;           // a cut takes alpha / 2^gd of the rate, with alpha out of 1024
  std::uint32_t rpg_min_dec_fac = 50;  // and leaves at least this percentage
  Rate rpg_min_rate = Rate::mbps(1);
  bool clamp_tgt_rate = false;                // every cut lowers the target to the current rate
  bool clamp_tgt_rate_after_time_inc = true;  // or only one that follows an increase by the timer

  Time rpg_time_reset = 300us;                   // between increases by the timer
  std::uint64_t rpg_byte_reset = 32767 * 64ULL;  // between increases by bytes; 0 turns those off
  std::uint32_t rpg_threshold = 1;               // steps of fast recovery
  Rate rpg_ai_rate = Rate::mbps(5);              // the target's step in additive increase
  Rate rpg_hai_rate = Rate::mbps(50);            // the target's step in hyper increase
  std::optional<Rate> rpg_max_rate{};            // a limited QP that reaches this is no longer limited

  std::uint32_t initial_alpha_value = 1023;
  std::uint32_t dce_tcp_g = 1019;  // the weight of the old alpha, out of 1024
  Time dce_tcp_rtt = 1us;          // between updates of alpha

  // The settings of the DCQCN paper.
  static DcqcnParameters paper();
  // The Mellanox-like settings of DCQCN at 100 Gb/s in the ns-3 model of HPCC (Li et al., SIGCOMM 2019).
  static DcqcnParameters hpcc();
};

class Dcqcn final : public CongestionControl {
 public:
  explicit Dcqcn(const DcqcnParameters& parameters) : parameters_(parameters) {}

  bool covers(unsigned priority) const override { return (parameters_.enable >> priority & 1U) != 0; }
  void classify_cnp(fabric::Route& route) const override;
  Time cnp_interval() const override { return parameters_.min_time_between_cnps; }
  std::unique_ptr<RateLimiter> make_limiter(Rate line_rate) const override;

 private:
  DcqcnParameters parameters_;
};

}  // namespace verbatim::nic
