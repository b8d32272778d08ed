#include <fmt/core.h>

#include <algorithm>

#include "study/input/scenario/limits.hpp"
#include "study/input/scenario/reader.hpp"

namespace verbatim::study {
namespace {

using fabric::LinkSpec;
using fabric::Topology;

Topology read_rail(const Field& field, std::uint32_t rails, const LinkSpec& link) {
  const std::uint32_t hosts = field.required("hosts", "32").integer(1, kMostHosts / rails);
  const std::uint32_t per_leaf =
      field.get("hosts_per_leaf", std::to_string(std::min(hosts, 32U))).integer(1, kMostHosts);
  const std::uint32_t leaves = (hosts + per_leaf - 1) / per_leaf * rails;
  const Field spines = field.get("spines", std::to_string(leaves > 1 ? std::min(per_leaf, hosts) : 0));
  return fabric::rail(hosts, rails, per_leaf, spines.integer(0, std::min(kMostLinks / leaves, kMostHosts)),
                      link);
}

Topology read_three_tier(const Field& field, const LinkSpec& link) {
  fabric::Pods shape{};
  shape.pods = field.required("pods", "4").integer(1, kMostHosts);
  shape.leaves = field.required("leaves", "8").integer(1, kMostHosts / shape.pods);
  const std::uint32_t leaves = shape.pods * shape.leaves;
  shape.spines =
      field.required("spines", "4").integer(1, std::min(kMostLinks / leaves, kMostHosts / shape.pods));
  shape.hosts_per_leaf = field.required("hosts_per_leaf", "16").integer(1, kMostHosts / leaves);
  const Field cores = field.required("cores", "8");
  shape.cores = cores.integer(1, std::min(kMostLinks / shape.pods, kMostHosts));
  if (shape.cores % shape.spines != 0)
    cores.fail(fmt::format("each of a pod's {0} spines has its own share of the cores. Use a multiple of {0}",
                           shape.spines));
  return fabric::three_tier(shape, link);
}

Topology generate(const Field& field, std::string_view kind, const LinkSpec& link) {
  if (kind == "back_to_back") return fabric::back_to_back(link);
  if (kind == "star") return fabric::star(field.get("hosts", "2").integer(1, kMostHosts), link);
  if (kind == "three_tier") return read_three_tier(field, link);
  if (kind == "custom") return read_graph(field.required("links", "[[host0..3, switch0]]"), link);
  if (kind == "fat_tree") {
    const Field k = field.required("k", "8");
    if (k.integer(2, 80) % 2 != 0) k.fail("a fat tree's k is even. Add or subtract 1");
    return fabric::fat_tree(k.integer(2, 80), link);
  }
  const std::uint32_t leaves = field.required("leaves", "4").integer(1, kMostHosts);
  const std::uint32_t spines =
      field.required("spines", "2").integer(1, std::min(kMostLinks / leaves, kMostHosts));
  return fabric::leaf_spine(leaves, spines,
                            field.required("hosts_per_leaf", "8").integer(1, kMostHosts / leaves), link);
}

void read_uplinks(const Field& fabric, const LinkSpec& usual, Topology& topology) {
  if (!fabric.has("uplink")) return;
  const LinkSpec uplink = read_link_spec(fabric.section("uplink", {"rate", "delay"}), usual);
  for (Topology::Link& link : topology.links) {
    if (std::min(link.a, link.b) >= topology.hosts) link.spec = uplink;
  }
}

void equip_hosts(Reader& reader, const Field& field) {
  machine::ClusterSpec& cluster = reader.scenario.cluster;
  const std::uint64_t hosts = cluster.topology.hosts / cluster.topology.nics;
  if (hosts * std::max(cluster.host.gpus, cluster.host.nics) > kMostHosts) {
    field.fail(fmt::format(
        "its hosts have more than {} GPUs or NICs in all. Use fewer hosts, or lower host.gpus and host.nics",
        kMostHosts));
  }
  if (cluster.topology.nics != cluster.host.nics)
    cluster.topology = fabric::with_nics(cluster.topology, cluster.host.nics);
  if (cluster.topology.links.size() > kMostLinks)
    field.fail(fmt::format("it has {} links, and the most is {}. Use fewer switches or NICs",
                           cluster.topology.links.size(), kMostLinks));
  for (fabric::HostId host = reader.file_hosts.empty() ? 0 : cluster.hosts(); host < hosts; ++host)
    reader.file_hosts.emplace_back(host);
  for (std::optional<fabric::HostId>& number : reader.file_hosts) {
    if (number) *number *= cluster.host.gpus;
  }
}

}  // namespace

LinkSpec read_link_spec(const Field& map, const LinkSpec& usual) {
  return {map.get("rate", exact(usual.rate)).rate(), map.get("delay", exact(usual.delay)).time()};
}

void Reader::read_topology(const Field& fabric) {
  const Field field = fabric.get("topology", "star");
  expand(field.node());
  const std::string_view kind =
      read_kind(field,
                {{"back_to_back", {}},
                 {"star", {"hosts"}},
                 {"leaf_spine", {"leaves", "spines", "hosts_per_leaf"}},
                 {"fat_tree", {"k"}},
                 {"rail", {"hosts", "hosts_per_leaf", "spines"}},
                 {"three_tier", {"pods", "leaves", "spines", "hosts_per_leaf", "cores"}},
                 {"custom", {"links"}},
                 {"file", {"file"}}},
                field.has("file") ? "file" : (field.has("links") ? "custom" : ""), "the topology");

  machine::ClusterSpec& cluster = scenario.cluster;
  if (kind == "file") {
    const Field name = field.required("file", "topology.txt");
    const File file = open(name);
    TopologyFile read = parse_hpcc_topology(file.text, file.name, scenario.notes);
    cluster.topology = std::move(read.topology);
    file_hosts = std::move(read.hosts);
    note_unused(fabric, {"link", "uplink"}, "the topology file gives each link's rate and delay");
    return equip_hosts(*this, field);
  }
  const machine::NvlinkSpec nvlink;
  const LinkSpec link = read_link_spec(
      fabric.section("link", {"rate", "delay"}),
      cluster.switches.kind == fabric::Kind::kNvlink ? LinkSpec{nvlink.rate, nvlink.delay} : LinkSpec{});
  cluster.topology = kind == "rail" ? read_rail(field, cluster.host.nics, link) : generate(field, kind, link);
  if (kind == "custom") {
    note_unused(fabric, {"uplink"}, "a custom topology gives its links their own rates");
  } else {
    read_uplinks(fabric, link, cluster.topology);
  }
  equip_hosts(*this, field);
}

}  // namespace verbatim::study
