#include <fmt/core.h>

#include <algorithm>

#include "study/input/document/parameters.hpp"
#include "study/input/scenario/reader.hpp"

namespace verbatim::study {
namespace {

using fabric::Kind;

void read_profile(Reader& reader, const Field& field) {
  const machine::ClusterSpec& cluster = reader.scenario.cluster;
  nic::Profile& profile = reader.scenario.cluster.nic.profile;
  Words names;
  for (const nic::Profile& known : nic::kProfiles) names.push_back(known.name);
  const Field name = field.get("profile", names[0]);
  profile = *std::ranges::find(nic::kProfiles, name.choice(names), &nic::Profile::name);
  profile.ack_every = field.get("ack_every", std::to_string(profile.ack_every)).integer(1, 65536);
  if (cluster.nic.on_nvlink) {
    profile.pcie = {};
    profile.engine_gap = profile.message_gap = {};
    return;
  }
  const double pcie = profile.pcie.bits_per_second();
  if (pcie > 0 && std::ranges::any_of(cluster.topology.links, [&](const fabric::Topology::Link& link) {
        return std::min(link.a, link.b) < cluster.topology.hosts && link.spec.rate.bits_per_second() > pcie;
      }))
    reader.scenario.notes.push_back(
        fmt::format("the PCIe of a {} moves {:.0f} Gb/s, which is less than its link. For no such limit, use "
                    "`nic.profile: ideal`",
                    profile.name, pcie / 1e9));
}

void read_congestion_control(Reader& reader, const Field& field) {
  machine::ClusterSpec& cluster = reader.scenario.cluster;
  if (cluster.nic.on_nvlink) return reader.note_foreign(field, {"congestion_control"});
  const std::vector<nic::CongestionControlKind> kinds = nic::congestion_control_kinds();
  std::map<std::string_view, Words> keys{{"none", {}}};
  for (const nic::CongestionControlKind& kind : kinds) keys[kind.name] = names_read_by(kind.make);
  const Kind fabric = cluster.switches.kind;
  const Field control = field.get("congestion_control", fabric == Kind::kRoce ? "dcqcn" : "none");
  const std::string_view native = fabric == Kind::kInfiniBand ? "ibcc" : "dcqcn";
  if (is_boolean(control.node().text)) control.node().text = control.as(parse_boolean) ? native : "none";
  expand(control.node());
  // A map without a kind is of the one whose keys it has.
  std::string_view implied = native;
  for (const auto& [kind, own] : keys) {
    if (std::ranges::any_of(own, [&](std::string_view key) { return control.has(key); })) implied = kind;
  }
  const auto chosen = std::ranges::find(kinds, reader.read_kind(control, keys, implied, "congestion control"),
                                        &nic::CongestionControlKind::name);
  if (chosen != kinds.end() && chosen->link_layer == cluster.nic.link_layer) {
    FieldParameters parameters(control);
    cluster.nic.congestion_control = chosen->make(parameters);
    return;
  }
  if (chosen != kinds.end()) reader.note_foreign(field, {"congestion_control"});
  cluster.switches.fecn.reset();
}

// In a lossless fabric a packet is seldom lost, but may stand in a paused queue while others pass it.
void read_recovery(const Field& field, machine::ClusterSpec& cluster) {
  nic::NicSpec& spec = cluster.nic;
  spec.out_of_order = cluster.switches.routing != nullptr;
  spec.selective_repeat = field.get("recovery", spec.out_of_order ? "selective_repeat" : "go_back_n")
                              .choice({"go_back_n", "selective_repeat"}) == "selective_repeat";
  if (spec.out_of_order && spec.lossless != 0) spec.reorder_timeout = 1ms;
  FieldParameters(field).time("reorder_timeout", spec.reorder_timeout, 1us);
}

}  // namespace

void Reader::read_nic(const Field& root) {
  const Field field = root.section("nic", {"profile", "congestion_control", "ack_every", "ack_timeout",
                                           "retry_count", "recovery", "reorder_timeout"});
  read_profile(*this, field);
  workloads::Transport& transport = scenario.transport;
  transport.ack_timeout =
      field.get("ack_timeout", std::to_string(transport.ack_timeout)).integer<std::uint8_t>(0, 31);
  transport.retry_count =
      field.get("retry_count", std::to_string(transport.retry_count)).integer<std::uint8_t>(0, 7);
  read_recovery(field, scenario.cluster);
  read_congestion_control(*this, field);
}

}  // namespace verbatim::study
