#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "emu/nic/port/address.hpp"
#include "study/input/document/parameters.hpp"
#include "study/input/scenario/reader.hpp"

namespace verbatim::study {
namespace {

using fabric::Kind;

constexpr std::uint32_t kMostNvlinkGpus = 256;

Kind read_fabric_kind(const Field& field) {
  Words kinds;
  for (const fabric::KindInfo& kind : fabric::kKinds) kinds.push_back(kind.key);
  return static_cast<Kind>(std::ranges::find(kinds, field.choice(kinds)) - kinds.begin());
}

void check_size(const Field& topology, const machine::ClusterSpec& cluster) {
  if (cluster.switches.kind == Kind::kInfiniBand && cluster.topology.hosts >= nic::kFirstMulticastLid)
    topology.fail(
        fmt::format("an InfiniBand subnet has LIDs for {} NICs. Use fewer", nic::kFirstMulticastLid - 1));
  if (cluster.switches.kind == Kind::kNvlink && cluster.ranks() > kMostNvlinkGpus)
    topology.fail(
        fmt::format("this has {} GPUs, and an NVLink domain at most {}. Use fewer, or another fabric.kind",
                    cluster.ranks(), kMostNvlinkGpus));
}

void read_routing(Reader& reader, const Field& fabric) {
  fabric::SwitchSpec& spec = reader.scenario.cluster.switches;
  if (spec.kind == Kind::kVoq) return reader.note_foreign(fabric, {"routing"});
  const std::vector<fabric::RoutingKind> kinds = fabric::routing_kinds();
  std::map<std::string_view, Words> keys;
  for (const fabric::RoutingKind& kind : kinds)
    keys[kind.name] = names_read_by([&](sim::Parameters& scratch) { kind.make(scratch, spec.kind); });
  const std::string_view usual = spec.kind == Kind::kNvlink ? "spray" : "ecmp";
  const Field field = fabric.get("routing", usual);
  if (is_boolean(field.node().text)) field.fail("routing is not turned on or off. Name one, such as ecmp");
  expand(field.node());
  FieldParameters parameters(field);
  spec.routing = std::ranges::find(kinds, reader.read_kind(field, keys, usual, "the routing"),
                                   &fabric::RoutingKind::name)
                     ->make(parameters, spec.kind);
}

// A map whose keys are the table's indexes.
template <std::size_t Size>
void read_table(const Field& map, std::array<std::uint8_t, Size>& table, std::uint8_t most) {
  for (const Field& entry : map.entries()) {
    try {
      table.at(parse_integer(entry.node().key, 0, Size - 1)) = entry.integer<std::uint8_t>(0, most);
    } catch (const ValueError& error) {
      entry.fail(error.what());
    }
  }
}

void read_qos(Reader& reader, const Field& qos) {
  machine::ClusterSpec& cluster = reader.scenario.cluster;
  fabric::Arbitration& arbitration = cluster.switches.arbitration;
  if (cluster.switches.uses_credits()) {
    reader.note_foreign(qos, {"dscp"});
    arbitration.strict = 0;
  } else {
    read_table(qos.get("dscp", {}), cluster.nic.dscp_priorities, fabric::kPriorities - 1);
  }
  read_table(qos.get("service_levels", {}), cluster.nic.service_lanes, fabric::kPriorities - 1);
  FieldParameters(qos).priorities("strict", arbitration.strict);
  if (const Field weights = qos.get("weights", {}); !weights.entries().empty())
    read_table(weights, arbitration.weights.emplace(), UINT8_MAX);
}

Inventory read_inventory(const Field& fabric, const fabric::Topology& topology) {
  Inventory parts{topology.nodes() - topology.hosts,
                  2 * topology.links.size() - topology.hosts,
                  topology.links.size(),
                  topology.hosts,
                  {},
                  {}};
  const auto total = [&](std::string_view key, double (*parse)(std::string_view)) -> std::optional<double> {
    if (!fabric.has(key)) return std::nullopt;
    const Field units = fabric.section(key, {"switch", "port", "cable", "nic"});
    double sum = 0;
    for (const auto& [name, count] : {std::pair("switch", parts.switches),
                                      {"port", parts.switch_ports},
                                      {"cable", parts.cables},
                                      {"nic", parts.nics}})
      sum += units.get(name, "0").as(parse) * static_cast<double>(count);
    return sum;
  };
  parts.cost = total("cost", [](std::string_view text) { return parse_number(text, 0, 1e12); });
  parts.power_w = total("power", parse_power);
  return parts;
}

}  // namespace

std::uint32_t read_mtu(const Field& field) {
  const std::uint64_t mtu = field.size();
  if (mtu < 256 || mtu > fabric::kLargestMtu || !std::has_single_bit(mtu)) {
    field.fail(fmt::format("{} is not an RDMA MTU. Use 256, 512, 1024, 2048 or 4096", field.text()));
  }
  return static_cast<std::uint32_t>(mtu);
}

void Reader::read_fabric(const Field& fabric) {
  fabric.with_keys({"kind", "topology", "link", "uplink", "mtu", "routing", "reroute_delay", "switch", "qos",
                    "pfc", "ecn", "credits", "fecn", "voq", "reduction", "cost", "power"});
  machine::ClusterSpec& cluster = scenario.cluster;
  cluster.switches.kind = read_fabric_kind(fabric.get("kind", "roce"));
  if (cluster.switches.uses_credits()) cluster.nic.link_layer = fabric::LinkLayer::kInfiniBand;
  cluster.nic.on_nvlink = cluster.switches.kind == Kind::kNvlink;
  if (cluster.nic.on_nvlink) cluster.host.nics = cluster.host.gpus;
  read_topology(fabric);
  check_size(fabric.get("topology", {}), cluster);
  if (cluster.nic.on_nvlink) note_foreign(fabric, {"mtu"});
  cluster.nic.mtu = cluster.nic.on_nvlink ? fabric::kNvlinkMtu : read_mtu(fabric.get("mtu", "4096"));
  read_routing(*this, fabric);
  cluster.switches.reroute_delay = fabric.get("reroute_delay", "0ns").time();
  read_switches(fabric);
  read_qos(*this, fabric.section("qos", {"dscp", "service_levels", "strict", "weights"}));
  scenario.inventory = read_inventory(fabric, cluster.topology);
}

}  // namespace verbatim::study
