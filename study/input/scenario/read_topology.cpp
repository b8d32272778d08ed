// Reads `fabric.topology`, `fabric.link` and `fabric.uplink`, and builds the graph of the fabric. The upper
// limit of each count depends on the counts before it, so that no oversized topology is ever built.
//
// The last argument of `require` is not a default, but an example for the error message.
#include <fmt/core.h>

#include <algorithm>

#include "study/input/limits.hpp"
#include "study/input/scenario/sections.hpp"

namespace verbatim::study {
namespace {

using fabric::LinkSpec;
using fabric::Topology;

// Returns how many switches a tier may have, if each has a link to each of `lower_count` nodes below it.
std::uint64_t max_upper_switches(std::uint32_t lower_count) {
  return std::min(kMaxTopologyLinks / lower_count, kMaxHosts);
}

Topology read_leaf_spine(const Field& field, const LinkSpec& link) {
  const std::uint32_t leaves = field.require("leaves", "4").as_integer(1, kMaxHosts);
  const std::uint32_t spines = field.require("spines", "2").as_integer(1, max_upper_switches(leaves));
  const std::uint32_t hosts_per_leaf = field.require("hosts_per_leaf", "8").as_integer(1, kMaxHosts / leaves);
  return fabric::leaf_spine(leaves, spines, hosts_per_leaf, link);
}

Topology read_fat_tree(const Field& field, const LinkSpec& link) {
  constexpr std::uint32_t kMaxRadix = 80;  // This gives k^3/4 = 128,000 hosts.
  const Field radix_field = field.require("k", "8");
  const std::uint32_t radix = radix_field.as_integer(2, kMaxRadix);
  if (radix % 2 != 0) radix_field.fail("a fat tree's k must be even. Add or subtract 1");
  return fabric::fat_tree(radix, link);
}

// A rail is the NICs that have the same number in every host, with the leaf switches that connect them. So
// `rails` is the number of NICs in a host.
Topology read_rail(const Field& field, std::uint32_t rails, const LinkSpec& link) {
  constexpr std::uint32_t kDefaultHostsPerLeaf = 32;
  const std::uint32_t hosts = field.require("hosts", "32").as_integer(1, kMaxHosts / rails);
  const std::uint32_t hosts_per_leaf =
      field.get("hosts_per_leaf", std::to_string(std::min(hosts, kDefaultHostsPerLeaf)))
          .as_integer(1, kMaxHosts);
  const std::uint32_t leaves_per_rail = (hosts + hosts_per_leaf - 1) / hosts_per_leaf;
  const std::uint32_t leaves = leaves_per_rail * rails;
  // By default a leaf has as many uplinks as hosts, so the fabric is not oversubscribed.
  const std::uint32_t default_spines = leaves > 1 ? std::min(hosts_per_leaf, hosts) : 0;
  const std::uint32_t spines =
      field.get("spines", std::to_string(default_spines)).as_integer(0, max_upper_switches(leaves));
  return fabric::rail(hosts, rails, hosts_per_leaf, spines, link);
}

// `leaves` and `spines` are counted in each pod.
Topology read_three_tier(const Field& field, const LinkSpec& link) {
  fabric::Pods shape{};
  shape.pods = field.require("pods", "4").as_integer(1, kMaxHosts);
  const std::uint64_t max_per_pod = kMaxHosts / shape.pods;
  shape.leaves = field.require("leaves", "8").as_integer(1, max_per_pod);
  const std::uint32_t total_leaves = shape.pods * shape.leaves;
  shape.spines =
      field.require("spines", "4").as_integer(1, std::min(kMaxTopologyLinks / total_leaves, max_per_pod));
  shape.hosts_per_leaf = field.require("hosts_per_leaf", "16").as_integer(1, kMaxHosts / total_leaves);
  const Field cores = field.require("cores", "8");
  shape.cores = cores.as_integer(1, max_upper_switches(shape.pods));
  if (shape.cores % shape.spines != 0) {
    cores.fail(fmt::format("the cores are divided equally among a pod's {0} spines. Use a multiple of {0}",
                           shape.spines));
  }
  return fabric::three_tier(shape, link);
}

Topology generate_topology(const Field& field, std::string_view kind, const LinkSpec& link,
                           std::uint32_t nics_per_host) {
  if (kind == "back_to_back") return fabric::back_to_back(link);
  if (kind == "star") return fabric::star(field.get("hosts", "2").as_integer(1, kMaxHosts), link);
  if (kind == "leaf_spine") return read_leaf_spine(field, link);
  if (kind == "fat_tree") return read_fat_tree(field, link);
  if (kind == "rail") return read_rail(field, nics_per_host, link);
  if (kind == "three_tier") return read_three_tier(field, link);
  return read_custom_topology(field.require("links", "[[host0..3, switch0]]"), link);
}

// An uplink is a link between two switches.
void read_uplinks(const Field& fabric, const LinkSpec& defaults, Topology& topology) {
  if (!fabric.has("uplink")) return;
  const LinkSpec uplink = read_link_spec(fabric.section("uplink", {"rate", "delay"}), defaults);
  for (Topology::Link& link : topology.links) {
    if (!is_host_link(topology, link)) link.spec = uplink;
  }
}

void read_generated_topology(ReadContext& context, const Field& fabric, std::string_view kind) {
  machine::ClusterSpec& cluster = context.scenario.cluster;
  const LinkSpec& default_link = cluster.switches.kind->default_link;
  const LinkSpec link = read_link_spec(fabric.section("link", {"rate", "delay"}), default_link);
  cluster.topology = generate_topology(fabric.get("topology"), kind, link, cluster.host.nics);
  if (kind == "custom") {
    context.note_unused(fabric, {"uplink"}, "a custom topology gives its links their own rates");
  } else {
    read_uplinks(fabric, link, cluster.topology);
  }
}

void read_topology_file(ReadContext& context, const Field& fabric) {
  const DataFile file = context.read_file(fabric.get("topology").require("file", "topology.txt"));
  HpccTopology parsed = parse_hpcc_topology(file.text, file.name, context.scenario.notes);
  context.scenario.cluster.topology = std::move(parsed.topology);
  context.rank_of_hpcc_node = std::move(parsed.hosts);
  context.note_unused(fabric, {"link", "uplink"}, "the topology file gives each link's rate and delay");
}

// Every topology except `rail` is built with one NIC for each host. This function adds the other NICs.
void add_host_nics(machine::ClusterSpec& cluster, const Field& field) {
  // A Topology counts each NIC as a host.
  const std::uint64_t hosts = cluster.topology.hosts / cluster.topology.nics_per_machine;
  if (hosts * std::max(cluster.host.gpus, cluster.host.nics) > kMaxHosts) {
    field.fail(fmt::format(
        "the hosts have more than {} GPUs or NICs in all. Use fewer hosts, or lower host.gpus and host.nics",
        kMaxHosts));
  }
  if (cluster.topology.nics_per_machine != cluster.host.nics)
    cluster.topology = fabric::with_nics(cluster.topology, cluster.host.nics);
  if (cluster.topology.links.size() > kMaxTopologyLinks) {
    field.fail(fmt::format("the topology has {} links, but the maximum is {}. Use fewer switches or NICs",
                           cluster.topology.links.size(), kMaxTopologyLinks));
  }
}

// A flow file of the HPCC simulator names its hosts by node number. This makes `nodes` map each such number
// to the host's first rank. A topology file has already filled the map with host numbers. Without such a
// file, node N is host N.
void map_hpcc_nodes_to_ranks(const machine::ClusterSpec& cluster, HpccNodeMap& nodes) {
  if (nodes.empty()) {
    for (fabric::HostId host = 0; host < cluster.hosts(); ++host) nodes.emplace_back(host);
  }
  for (std::optional<fabric::HostId>& host : nodes) {
    if (host) *host *= cluster.host.gpus;
  }
}

// Returns an empty string if the map must have a `kind`.
std::string_view default_topology_kind(const Field& field) {
  if (field.has("file")) return "file";
  if (field.has("links")) return "custom";
  return "";
}

}  // namespace

LinkSpec read_link_spec(const Field& map, const LinkSpec& defaults) {
  return {.rate = map.get("rate", format_exact(defaults.rate)).as_rate(),
          .delay = map.get("delay", format_exact(defaults.delay)).as_time()};
}

bool is_host_link(const Topology& topology, const Topology::Link& link) {
  return link.a < topology.hosts || link.b < topology.hosts;
}

void read_topology(ReadContext& context, const Field& fabric) {
  const KeysByKind keys_by_kind{{"back_to_back", {}},
                                {"star", {"hosts"}},
                                {"leaf_spine", {"leaves", "spines", "hosts_per_leaf"}},
                                {"fat_tree", {"k"}},
                                {"rail", {"hosts", "hosts_per_leaf", "spines"}},
                                {"three_tier", {"pods", "leaves", "spines", "hosts_per_leaf", "cores"}},
                                {"custom", {"links"}},
                                {"file", {"file"}}};
  const Field field = fabric.get("topology", "star");
  expand_shorthand(field.node());
  const std::string_view kind =
      context.read_kind(field, keys_by_kind, default_topology_kind(field), "the topology");
  if (kind == "file") {
    read_topology_file(context, fabric);
  } else {
    read_generated_topology(context, fabric, kind);
  }
  add_host_nics(context.scenario.cluster, field);
  map_hpcc_nodes_to_ranks(context.scenario.cluster, context.rank_of_hpcc_node);
}

}  // namespace verbatim::study
