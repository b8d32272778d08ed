#include <algorithm>

#include "emu/nic/dcqcn.hpp"
#include "study/input/reader.hpp"

namespace verbatim::study {
namespace {

using nic::DcqcnParameters;

// Calls `visit(name, parameter, least, most)` for each. A time has only a least, in nanoseconds.
template <class Visit>
void for_each_parameter(DcqcnParameters& p, Visit visit) {
  visit("min_time_between_cnps", p.min_time_between_cnps, 0, 0);
  visit("rate_reduce_monitor_period", p.rate_reduce_monitor_period, 0, 0);
  visit("rpg_gd", p.rpg_gd, 1, 15);
  visit("rpg_min_dec_fac", p.rpg_min_dec_fac, 1, 100);
  visit("rpg_min_rate", p.rpg_min_rate, 0, 0);
  visit("clamp_tgt_rate", p.clamp_tgt_rate, 0, 1);
  visit("clamp_tgt_rate_after_time_inc", p.clamp_tgt_rate_after_time_inc, 0, 1);
  visit("rpg_time_reset", p.rpg_time_reset, 1000, 0);
  visit("rpg_byte_reset", p.rpg_byte_reset, 0, 0);
  visit("rpg_threshold", p.rpg_threshold, 0, 31);
  visit("rpg_ai_rate", p.rpg_ai_rate, 0, 0);
  visit("rpg_hai_rate", p.rpg_hai_rate, 0, 0);
  visit("initial_alpha_value", p.initial_alpha_value, 0, 1024);
  visit("dce_tcp_g", p.dce_tcp_g, 0, 1024);
  visit("dce_tcp_rtt", p.dce_tcp_rtt, 1, 0);
}

DcqcnParameters read_dcqcn(const Field& field) {
  const std::string_view preset = field.get("preset", "mlx5").choice({"mlx5", "paper", "hpcc"});
  DcqcnParameters parameters;
  if (preset != "mlx5") parameters = preset == "paper" ? DcqcnParameters::paper() : DcqcnParameters::hpcc();
  for_each_parameter(
      parameters, [&]<class T>(std::string_view name, T& value, std::uint32_t least, std::uint32_t most) {
        if constexpr (std::is_same_v<T, Time>) {
          const Field time = field.get(name, exact(value));
          value = time.time();
          if (value < least * 1ns) time.fail("this period is too short. The least is " + exact(least * 1ns));
        } else if constexpr (std::is_same_v<T, Rate>) {
          value = field.get(name, exact(value)).rate();
        } else if constexpr (std::is_same_v<T, bool>) {
          const Field flag = field.get(name, value ? "true" : "false");
          value = flag.text() == "1" || (flag.text() != "0" && flag.as(parse_boolean));  // sysfs has 0 and 1
        } else if constexpr (std::is_same_v<T, std::uint64_t>) {
          value = field.get(name, std::to_string(value)).size();
        } else {
          value = field.get(name, std::to_string(value)).integer(least, most);
        }
      });
  return parameters;
}

}  // namespace

void Reader::read_nic(const Field& root) {
  const Field field =
      root.section("nic", {"profile", "congestion_control", "ack_every", "ack_timeout", "retry_count"});
  nic::NicSpec& spec = scenario.cluster.nic;
  Words profiles;
  for (const nic::Profile& profile : nic::kProfiles) profiles.push_back(profile.name);
  spec.profile = *std::ranges::find(nic::kProfiles, field.get("profile", profiles[0]).choice(profiles),
                                    &nic::Profile::name);
  spec.profile.ack_every = field.get("ack_every", std::to_string(spec.profile.ack_every)).integer(1, 65536);
  workloads::Transport& transport = scenario.transport;
  transport.ack_timeout =
      field.get("ack_timeout", std::to_string(transport.ack_timeout)).integer<std::uint8_t>(0, 31);
  transport.retry_count =
      field.get("retry_count", std::to_string(transport.retry_count)).integer<std::uint8_t>(0, 7);

  if (spec.link_layer == fabric::LinkLayer::kInfiniBand)
    return note_unused(field, {"congestion_control"}, "the fabric is infiniband");
  const Field control = field.get("congestion_control", "dcqcn");
  if (is_boolean(control.node().text)) control.node().text = control.as(parse_boolean) ? "dcqcn" : "none";
  expand(control.node());
  Words keys{"kind", "preset"};
  DcqcnParameters names;
  for_each_parameter(names, [&](std::string_view name, auto&&... /*unused*/) { keys.push_back(name); });
  if (control.with_keys(keys).get("kind", "dcqcn").choice({"dcqcn", "none"}) == "dcqcn") {
    spec.congestion_control = std::make_shared<nic::Dcqcn>(read_dcqcn(control));
  } else {
    note_unused(control, {keys.begin() + 1, keys.end()}, "congestion control is off");
  }
}

}  // namespace verbatim::study
