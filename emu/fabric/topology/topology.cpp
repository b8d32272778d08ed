#include "emu/fabric/topology/topology.hpp"

#include <algorithm>
#include <charconv>
#include <optional>

namespace verbatim::fabric {
namespace {

// Returns N if `name` is the prefix followed by a number N below `count`.
std::optional<std::uint32_t> number_in_name(std::string_view name, std::string_view prefix,
                                            std::uint32_t count) {
  if (!name.starts_with(prefix)) return std::nullopt;
  std::uint32_t number = 0;
  const char* const end = name.data() + name.size();
  const auto parsed = std::from_chars(name.data() + prefix.size(), end, number);
  if (parsed.ec != std::errc{} || parsed.ptr != end || number >= count) return std::nullopt;
  return number;
}

void attach_hosts(Topology& topology, std::uint32_t hosts_per_switch, const LinkSpec& link) {
  for (NodeId host = 0; host < topology.hosts; ++host)
    topology.links.push_back({host, topology.hosts + host / hosts_per_switch, link});
}

// The leaves are the first switches, and the spines follow them.
void link_every_leaf_to_every_spine(Topology& topology, std::uint32_t leaves, std::uint32_t spines,
                                    const LinkSpec& link) {
  const NodeId first_leaf = topology.hosts;
  const NodeId first_spine = first_leaf + leaves;
  for (NodeId leaf = 0; leaf < leaves; ++leaf) {
    for (NodeId spine = 0; spine < spines; ++spine)
      topology.links.push_back({first_leaf + leaf, first_spine + spine, link});
  }
}

}  // namespace

std::uint32_t Topology::node_count() const {
  std::uint32_t count = hosts;
  for (const Tier& tier : tiers) count += tier.count;
  return count;
}

std::string Topology::name(NodeId node) const {
  if (node < hosts) {
    const std::string machine = "host" + std::to_string(node / nics_per_machine);
    return nics_per_machine > 1 ? machine + ".nic" + std::to_string(node % nics_per_machine) : machine;
  }
  std::uint32_t index = node - hosts;
  auto tier = tiers.begin();
  for (; index >= tier->count; ++tier) index -= tier->count;
  return tier->name + std::to_string(index);
}

std::string Topology::describe_names() const {
  const auto range = [](const std::string& prefix, std::uint32_t count) {
    return prefix + "0" + (count > 1 ? " to " + prefix + std::to_string(count - 1) : "");
  };
  std::string text = range("host", hosts / nics_per_machine);
  if (nics_per_machine > 1) text += " (each with " + range(".nic", nics_per_machine) + ")";
  for (const Tier& tier : tiers) text += ", " + range(tier.name, tier.count);
  return text;
}

std::vector<NodeId> Topology::find(std::string_view name) const {
  const std::size_t dot = std::min(name.find('.'), name.size());
  if (const auto machine = number_in_name(name.substr(0, dot), "host", hosts / nics_per_machine)) {
    const std::string_view nic_name = name.substr(dot);
    std::vector<NodeId> found;
    for (std::uint32_t nic = 0; nic < nics_per_machine; ++nic) {
      if (nic_name.empty() || number_in_name(nic_name, ".nic", nics_per_machine) == nic)
        found.push_back(*machine * nics_per_machine + nic);
    }
    return found;
  }
  NodeId first_of_tier = hosts;
  for (const Tier& tier : tiers) {
    if (const auto number = number_in_name(name, tier.name, tier.count)) return {first_of_tier + *number};
    first_of_tier += tier.count;
  }
  return {};
}

std::vector<std::size_t> Topology::links_between(NodeId first, NodeId second) const {
  std::vector<std::size_t> found;
  for (std::size_t index = 0; index < links.size(); ++index) {
    const Link& link = links[index];
    if ((link.a == first && link.b == second) || (link.a == second && link.b == first))
      found.push_back(index);
  }
  return found;
}

Topology with_nics(const Topology& single_nic, std::uint32_t nics) {
  Topology topology{.hosts = single_nic.hosts * nics, .tiers = single_nic.tiers, .nics_per_machine = nics};
  for (const Topology::Link& link : single_nic.links) {
    const bool leads_to_host = std::min(link.a, link.b) < single_nic.hosts;
    for (std::uint32_t nic = 0; nic < (leads_to_host ? nics : 1); ++nic) {
      const auto renumber = [&](NodeId node) {
        return node < single_nic.hosts ? node * nics + nic : node - single_nic.hosts + topology.hosts;
      };
      topology.links.push_back({renumber(link.a), renumber(link.b), link.spec});
    }
  }
  return topology;
}

Topology back_to_back(const LinkSpec& link) { return {.hosts = 2, .links = {{0, 1, link}}}; }

Topology star(std::uint32_t hosts, const LinkSpec& link) {
  Topology topology{.hosts = hosts, .tiers = {{"switch", 1}}};
  attach_hosts(topology, hosts, link);
  return topology;
}

Topology leaf_spine(std::uint32_t leaves, std::uint32_t spines, std::uint32_t hosts_per_leaf,
                    const LinkSpec& link) {
  Topology topology{.hosts = leaves * hosts_per_leaf, .tiers = {{"leaf", leaves}, {"spine", spines}}};
  attach_hosts(topology, hosts_per_leaf, link);
  link_every_leaf_to_every_spine(topology, leaves, spines, link);
  return topology;
}

Topology rail(std::uint32_t machines, std::uint32_t rails, std::uint32_t machines_per_leaf,
              std::uint32_t spines, const LinkSpec& link) {
  const std::uint32_t leaves_per_rail = (machines + machines_per_leaf - 1) / machines_per_leaf;
  const std::uint32_t leaves = leaves_per_rail * rails;
  Topology topology{.hosts = machines * rails, .tiers = {{"leaf", leaves}}, .nics_per_machine = rails};
  if (spines > 0) topology.tiers.push_back({"spine", spines});
  for (NodeId nic = 0; nic < topology.hosts; ++nic) {
    const std::uint32_t machine = nic / rails;
    const std::uint32_t leaf = machine / machines_per_leaf * rails + nic % rails;
    topology.links.push_back({nic, topology.hosts + leaf, link});
  }
  link_every_leaf_to_every_spine(topology, leaves, spines, link);
  return topology;
}

Topology three_tier(const Pods& shape, const LinkSpec& link) {
  ensure(shape.spines > 0, "a pod has a spine");
  const std::uint32_t leaves = shape.pods * shape.leaves;
  const std::uint32_t spines = shape.pods * shape.spines;
  Topology topology{.hosts = leaves * shape.hosts_per_leaf,
                    .tiers = {{"leaf", leaves}, {"spine", spines}, {"core", shape.cores}}};
  attach_hosts(topology, shape.hosts_per_leaf, link);
  const NodeId first_leaf = topology.hosts;
  const NodeId first_spine = first_leaf + leaves;
  const NodeId first_core = first_spine + spines;
  for (NodeId leaf = 0; leaf < leaves; ++leaf) {
    const NodeId first_spine_of_pod = first_spine + leaf / shape.leaves * shape.spines;
    for (NodeId uplink = 0; uplink < shape.spines; ++uplink)
      topology.links.push_back({first_leaf + leaf, first_spine_of_pod + uplink, link});
  }
  // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): the analyzer does not see that ensure() throws
  const std::uint32_t cores_per_spine = shape.cores / shape.spines;
  for (NodeId spine = 0; spine < spines; ++spine) {
    const NodeId first_core_of_spine = first_core + spine % shape.spines * cores_per_spine;
    for (NodeId uplink = 0; uplink < cores_per_spine; ++uplink)
      topology.links.push_back({first_spine + spine, first_core_of_spine + uplink, link});
  }
  return topology;
}

Topology fat_tree(std::uint32_t k, const LinkSpec& link) {
  return three_tier(
      {.pods = k, .leaves = k / 2, .spines = k / 2, .hosts_per_leaf = k / 2, .cores = k * k / 4}, link);
}

}  // namespace verbatim::fabric
