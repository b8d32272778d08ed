// Reads the scenario's `fabric` section. The topology is read in read_topology.cpp, and the switches' buffers
// and flow control in read_switches.cpp.
#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "emu/nic/commands.hpp"
#include "study/input/document/parameters.hpp"
#include "study/input/scenario/sections.hpp"

namespace verbatim::study {
namespace {

using fabric::Kind;

const Kind& read_fabric_kind(const Field& field) {
  Words names;
  for (const Kind& kind : fabric::kinds()) names.push_back(kind.name);
  return fabric::kinds()[field.as_enum<std::size_t>(names)];
}

void check_fabric_size(const Field& topology, const machine::ClusterSpec& cluster) {
  const Kind& kind = *cluster.switches.kind;
  if (cluster.topology.hosts <= kind.max_endpoints) return;
  topology.fail(
      fmt::format("the topology has {0} {1}, but {2} at most {3}. Use fewer {1}, or another fabric.kind",
                  cluster.topology.hosts, kind.connects_gpus ? "GPUs" : "NICs", kind.endpoint_limit_phrase,
                  kind.max_endpoints));
}

// Each routing policy reads its own keys, so a new policy needs no change here.
void read_routing(ReadContext& context, const Field& fabric) {
  fabric::SwitchSpec& spec = context.scenario.cluster.switches;
  const std::string_view default_policy = spec.kind->default_routing;
  if (default_policy.empty()) {
    context.note_unused_by_fabric(fabric, {"routing"});
    return;
  }
  const std::vector<fabric::RoutingKind> policies = fabric::routing_kinds();
  KeysByKind keys_by_policy;
  for (const fabric::RoutingKind& policy : policies) {
    keys_by_policy[policy.name] =
        keys_read_by([&](sim::Parameters& parameters) { policy.make(parameters, *spec.kind); });
  }
  const Field routing = fabric.get("routing", default_policy);
  if (is_boolean(routing.node().text))
    routing.fail("routing cannot be turned on or off. Name a policy, such as ecmp");
  expand_shorthand(routing.node());
  const std::string_view name = context.read_kind(routing, keys_by_policy, default_policy, "the routing");
  const auto policy = std::ranges::find(policies, name, &fabric::RoutingKind::name);
  FieldParameters parameters(routing);
  spec.routing = policy->make(parameters, *spec.kind);
}

// Reads a map such as {26: 3, 48: 6}, whose keys are indexes into `table`. Other entries of `table` are kept.
template <std::size_t Size>
void read_lookup_table(const Field& map, std::array<std::uint8_t, Size>& table, std::uint8_t max_value) {
  for (const Field& entry : map.entries()) {
    const auto value = entry.as_integer<std::uint8_t>(0, max_value);
    try {
      table.at(parse_integer(entry.node().key, 0, Size - 1)) = value;
    } catch (const ValueError& error) {
      entry.fail(error.what());
    }
  }
}

void read_qos(ReadContext& context, const Field& fabric) {
  constexpr std::uint8_t kMaxPriority = fabric::kPriorities - 1;
  const Field qos = fabric.section("qos", {"dscp", "service_levels", "strict", "weights"});
  machine::ClusterSpec& cluster = context.scenario.cluster;
  fabric::Arbitration& arbitration = cluster.switches.arbitration;
  // The fabrics with credit-based flow control, InfiniBand and NVLink, have no IP header and so no DSCP.
  if (cluster.switches.kind->uses_credits) {
    context.note_unused_by_fabric(qos, {"dscp"});
    arbitration.strict = 0;  // By default, no virtual lane has strict priority.
  } else {
    read_lookup_table(qos.get("dscp"), cluster.nic.dscp_priorities, kMaxPriority);
  }
  read_lookup_table(qos.get("service_levels"), cluster.nic.service_level_priorities, kMaxPriority);
  FieldParameters(qos).priorities("strict", arbitration.strict);
  const Field weights = qos.get("weights");
  if (!weights.entries().empty()) read_lookup_table(weights, arbitration.weights.emplace(), UINT8_MAX);
}

double parse_price(std::string_view text) {
  constexpr double kMaxPrice = 1e12;
  return parse_number(text, 0, kMaxPrice);
}

// Reads `cost` or `power`, which has a figure for each kind of part, and returns the total for the fabric.
std::optional<double> read_inventory_total(const Field& fabric, std::string_view key,
                                           const Inventory& inventory,
                                           double (*parse_figure)(std::string_view)) {
  if (!fabric.has(key)) return std::nullopt;
  const Field figures = fabric.section(key, {"switch", "port", "cable", "nic"});
  double total = 0;
  const auto add = [&](std::string_view part, std::uint64_t count) {
    total += figures.get(part, "0").parse_with(parse_figure) * static_cast<double>(count);
  };
  add("switch", inventory.switches);
  add("port", inventory.switch_ports);
  add("cable", inventory.cables);
  add("nic", inventory.nics);
  return total;
}

// Counts the fabric's parts, and totals their cost and power. `topology.hosts` is the number of NICs.
Inventory read_inventory(const Field& fabric, const fabric::Topology& topology) {
  Inventory inventory;
  inventory.switches = topology.node_count() - topology.hosts;
  inventory.cables = topology.links.size();
  inventory.nics = topology.hosts;
  // Every end of a cable is either a NIC or a switch's port.
  inventory.switch_ports = 2 * inventory.cables - inventory.nics;
  inventory.cost = read_inventory_total(fabric, "cost", inventory, parse_price);
  inventory.power_w = read_inventory_total(fabric, "power", inventory, parse_watts);
  return inventory;
}

}  // namespace

std::uint32_t read_mtu(const Field& field) {
  const std::uint64_t mtu = field.as_size();
  if (mtu < nic::kMinMtu || mtu > fabric::kMaxMtu || !std::has_single_bit(mtu))
    field.fail(fmt::format("{} is not an RDMA MTU. Use 256, 512, 1024, 2048 or 4096", field.text()));
  return static_cast<std::uint32_t>(mtu);
}

void read_fabric(ReadContext& context, const Field& fabric) {
  fabric.check_keys({"kind", "topology", "link", "uplink", "mtu", "routing", "reroute_delay", "switch", "qos",
                     "pfc", "ecn", "credits", "fecn", "voq", "reduction", "cost", "power"});
  machine::ClusterSpec& cluster = context.scenario.cluster;
  cluster.switches.kind = &read_fabric_kind(fabric.get("kind", "roce"));
  cluster.nic.link_layer = cluster.switches.kind->link_layer;
  cluster.nic.on_nvlink = cluster.switches.kind->connects_gpus;
  // On an NVLink fabric, each GPU's own NVLink port is modelled as a NIC.
  if (cluster.nic.on_nvlink) cluster.host.nics = cluster.host.gpus;

  read_topology(context, fabric);
  check_fabric_size(fabric.get("topology"), cluster);
  if (cluster.nic.on_nvlink) {
    context.note_unused_by_fabric(fabric, {"mtu"});
    cluster.nic.mtu = fabric::kNvlinkMtu;
  } else {
    cluster.nic.mtu = read_mtu(fabric.get("mtu", "4096"));
  }
  read_routing(context, fabric);
  cluster.switches.reroute_delay = fabric.get("reroute_delay", "0ns").as_time();
  read_switches(context, fabric);
  read_qos(context, fabric);
  context.scenario.inventory = read_inventory(fabric, cluster.topology);
}

}  // namespace verbatim::study
