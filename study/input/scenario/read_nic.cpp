// Reads the scenario's `nic` section: the NIC's timing profile, its loss recovery and its congestion control.
#include <fmt/core.h>

#include <algorithm>

#include "study/input/document/parameters.hpp"
#include "study/input/scenario/sections.hpp"

namespace verbatim::study {
namespace {

void note_if_pcie_limits_link(Scenario& scenario) {
  const fabric::Topology& topology = scenario.cluster.topology;
  const nic::Profile& profile = scenario.cluster.nic.profile;
  const double pcie_bits_per_second = profile.pcie.bits_per_second();
  if (pcie_bits_per_second == 0) return;  // The profile has no PCIe limit.
  const auto is_faster_than_pcie = [&](const fabric::Topology::Link& link) {
    return is_host_link(topology, link) && link.spec.rate.bits_per_second() > pcie_bits_per_second;
  };
  if (std::ranges::none_of(topology.links, is_faster_than_pcie)) return;
  scenario.notes.push_back(fmt::format(
      "the PCIe of a {} moves {:.0f} Gb/s, which is less than its link. To remove this limit, use "
      "`nic.profile: ideal`",
      profile.name, pcie_bits_per_second / 1e9));
}

void read_nic_profile(Scenario& scenario, const Field& section) {
  constexpr std::uint32_t kMaxAckEvery = 65536;
  Words names;
  for (const nic::Profile& known : nic::kProfiles) names.push_back(known.name);
  nic::Profile& profile = scenario.cluster.nic.profile;
  profile = nic::kProfiles.at(section.get("profile", names.front()).as_choice_index(names));
  profile.ack_every = section.get("ack_every", std::to_string(profile.ack_every)).as_integer(1, kMaxAckEvery);
  if (scenario.cluster.nic.on_nvlink) {
    // A GPU's NVLink port has no PCIe bus, and none of a NIC's limits on the message rate.
    profile.pcie = {};
    profile.engine_gap = {};
    profile.message_gap = {};
  } else {
    note_if_pcie_limits_link(scenario);
  }
}

// These are the `timeout` and `retry_cnt` of ibv_qp_attr, which have 5 and 3 bits, for built-in workloads.
void read_retry_attributes(workloads::TransportOptions& transport, const Field& section) {
  constexpr std::uint8_t kMaxAckTimeout = 31;
  constexpr std::uint8_t kMaxRetryCount = 7;
  transport.ack_timeout = section.get("ack_timeout", std::to_string(transport.ack_timeout))
                              .as_integer<std::uint8_t>(0, kMaxAckTimeout);
  transport.retry_count = section.get("retry_count", std::to_string(transport.retry_count))
                              .as_integer<std::uint8_t>(0, kMaxRetryCount);
}

void read_loss_recovery(machine::ClusterSpec& cluster, const Field& section) {
  nic::NicSpec& spec = cluster.nic;
  // ECMP, which is the null policy, keeps a connection on one path. Any other policy may reorder its packets.
  spec.out_of_order = cluster.switches.routing != nullptr;
  const Field recovery = section.get("recovery", spec.out_of_order ? "selective_repeat" : "go_back_n");
  spec.selective_repeat = recovery.as_choice({"go_back_n", "selective_repeat"}) == "selective_repeat";
  // In a lossless fabric a missing packet is seldom lost. It is more likely waiting in a paused queue while
  // later packets take other paths, so the default timeout is longer.
  if (spec.out_of_order && spec.lossless_priorities != 0) spec.reorder_timeout = 1ms;
  FieldParameters(section).time("reorder_timeout", spec.reorder_timeout, /*min=*/1us);
}

// For a map with no `kind`, returns the kind whose keys the map has, or else `default_kind`.
std::string_view infer_kind_from_keys(const Field& map, const KeysByKind& keys_by_kind,
                                      std::string_view default_kind) {
  std::string_view inferred = default_kind;
  for (const auto& [kind, keys] : keys_by_kind) {
    if (std::ranges::any_of(keys, [&](std::string_view key) { return map.has(key); })) inferred = kind;
  }
  return inferred;
}

// Each algorithm reads its own keys, so a new algorithm needs no change here.
void read_congestion_control(ReadContext& context, const Field& section) {
  machine::ClusterSpec& cluster = context.scenario.cluster;
  const fabric::Kind& fabric_kind = *cluster.switches.kind;
  const std::string_view standard_name = fabric_kind.congestion_control;
  // A kind of fabric with no standard algorithm has no congestion control at all.
  if (standard_name.empty()) {
    context.note_unused_by_fabric(section, {"congestion_control"});
    return;
  }
  const std::vector<nic::CongestionControlKind> algorithms = nic::congestion_control_kinds();
  KeysByKind keys_by_algorithm{{"none", {}}};
  for (const nic::CongestionControlKind& algorithm : algorithms)
    keys_by_algorithm[algorithm.name] = keys_read_by(algorithm.make);

  const Field field = section.get("congestion_control",
                                  fabric_kind.is_congestion_control_on_by_default ? standard_name : "none");
  // `true` selects the fabric's standard algorithm.
  if (is_boolean(field.node().text)) field.node().text = field.as_boolean() ? standard_name : "none";
  expand_shorthand(field.node());
  const std::string_view default_name = infer_kind_from_keys(field, keys_by_algorithm, standard_name);
  const std::string_view name =
      context.read_kind(field, keys_by_algorithm, default_name, "congestion control");

  const auto algorithm = std::ranges::find(algorithms, name, &nic::CongestionControlKind::name);
  const bool is_none = algorithm == algorithms.end();
  if (!is_none && algorithm->link_layer == cluster.nic.link_layer) {
    FieldParameters parameters(field);
    cluster.nic.congestion_control = algorithm->make(parameters);
    return;
  }
  // What remains is `none`, or an algorithm for another link layer. Either leaves congestion control off.
  if (!is_none) context.note_unused_by_fabric(section, {"congestion_control"});
  // InfiniBand switches mark packets with FECN only if congestion control is on.
  cluster.switches.fecn.reset();
}

}  // namespace

void read_nic(ReadContext& context, const Field& root) {
  const Field section = root.section("nic", {"profile", "congestion_control", "ack_every", "ack_timeout",
                                             "retry_count", "recovery", "reorder_timeout"});
  read_nic_profile(context.scenario, section);
  read_retry_attributes(context.scenario.transport, section);
  read_loss_recovery(context.scenario.cluster, section);
  read_congestion_control(context, section);
}

}  // namespace verbatim::study
