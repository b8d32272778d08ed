#include "emu/fabric/topology/topology.hpp"

#include <algorithm>
#include <charconv>
#include <optional>
#include <stdexcept>

namespace verbatim::fabric {
namespace {

std::optional<std::uint32_t> numbered(std::string_view name, std::string_view prefix, std::uint32_t count) {
  if (!name.starts_with(prefix)) return std::nullopt;
  std::uint32_t number = 0;
  const char* const end = name.data() + name.size();
  const auto parsed = std::from_chars(name.data() + prefix.size(), end, number);
  if (parsed.ec != std::errc{} || parsed.ptr != end || number >= count) return std::nullopt;
  return number;
}

void attach_hosts(Topology& topology, std::uint32_t hosts_per_switch, const LinkSpec& link) {
  for (NodeId host = 0; host < topology.hosts; ++host) {
    topology.links.push_back({host, topology.hosts + host / hosts_per_switch, link});
  }
}

}  // namespace

std::uint32_t Topology::nodes() const {
  std::uint32_t count = hosts;
  for (const Tier& tier : tiers) count += tier.count;
  return count;
}

std::string Topology::name(NodeId node) const {
  if (node < hosts)
    return "host" + std::to_string(node / nics) + (nics > 1 ? ".nic" + std::to_string(node % nics) : "");
  node -= hosts;
  auto tier = tiers.begin();
  for (; node >= tier->count; ++tier) node -= tier->count;
  return tier->name + std::to_string(node);
}

std::string Topology::names() const {
  const auto range = [](const std::string& prefix, std::uint32_t count) {
    return prefix + "0" + (count > 1 ? " to " + prefix + std::to_string(count - 1) : "");
  };
  std::string text =
      range("host", hosts / nics) + (nics > 1 ? " (each with " + range(".nic", nics) + ")" : "");
  for (const Tier& tier : tiers) text += ", " + range(tier.name, tier.count);
  return text;
}

std::vector<NodeId> Topology::find(std::string_view name) const {
  const std::size_t dot = std::min(name.find('.'), name.size());
  if (const auto host = numbered(name.substr(0, dot), "host", hosts / nics)) {
    std::vector<NodeId> found;
    for (std::uint32_t nic = 0; nic < nics; ++nic) {
      if (dot == name.size() || numbered(name.substr(dot), ".nic", nics) == nic)
        found.push_back(*host * nics + nic);
    }
    return found;
  }
  NodeId first = hosts;
  for (const Tier& tier : tiers) {
    if (const auto number = numbered(name, tier.name, tier.count)) return {first + *number};
    first += tier.count;
  }
  return {};
}

std::vector<std::size_t> Topology::links_between(NodeId a, NodeId b) const {
  std::vector<std::size_t> found;
  for (std::size_t index = 0; index < links.size(); ++index) {
    const Link& link = links[index];
    if ((link.a == a && link.b == b) || (link.a == b && link.b == a)) found.push_back(index);
  }
  return found;
}

Topology with_nics(const Topology& single, std::uint32_t nics) {
  Topology topology{single.hosts * nics, single.tiers, {}, nics};
  for (const Topology::Link& link : single.links) {
    for (std::uint32_t nic = 0; nic < (std::min(link.a, link.b) < single.hosts ? nics : 1); ++nic) {
      const auto moved = [&](NodeId node) {
        return node < single.hosts ? node * nics + nic : node - single.hosts + topology.hosts;
      };
      topology.links.push_back({moved(link.a), moved(link.b), link.spec});
    }
  }
  return topology;
}

Topology back_to_back(const LinkSpec& link) { return {2, {}, {{0, 1, link}}}; }

Topology star(std::uint32_t hosts, const LinkSpec& link) {
  Topology topology{hosts, {{"switch", 1}}, {}};
  attach_hosts(topology, hosts, link);
  return topology;
}

Topology leaf_spine(std::uint32_t leaves, std::uint32_t spines, std::uint32_t hosts_per_leaf,
                    const LinkSpec& link) {
  Topology topology{leaves * hosts_per_leaf, {{"leaf", leaves}, {"spine", spines}}, {}};
  attach_hosts(topology, hosts_per_leaf, link);
  for (NodeId leaf = 0; leaf < leaves; ++leaf) {
    for (NodeId spine = 0; spine < spines; ++spine) {
      topology.links.push_back({topology.hosts + leaf, topology.hosts + leaves + spine, link});
    }
  }
  return topology;
}

Topology rail(std::uint32_t hosts, std::uint32_t rails, std::uint32_t hosts_per_leaf, std::uint32_t spines,
              const LinkSpec& link) {
  const std::uint32_t leaves = (hosts + hosts_per_leaf - 1) / hosts_per_leaf * rails;
  Topology topology{hosts * rails, {{"leaf", leaves}}, {}, rails};
  if (spines > 0) topology.tiers.push_back({"spine", spines});
  for (NodeId nic = 0; nic < topology.hosts; ++nic)
    topology.links.push_back(
        {nic, topology.hosts + nic / rails / hosts_per_leaf * rails + nic % rails, link});
  for (NodeId leaf = 0; leaf < leaves; ++leaf) {
    for (NodeId spine = 0; spine < spines; ++spine)
      topology.links.push_back({topology.hosts + leaf, topology.hosts + leaves + spine, link});
  }
  return topology;
}

Topology three_tier(const Pods& shape, const LinkSpec& link) {
  if (shape.spines == 0) throw std::logic_error("a pod has no spine");
  const std::uint32_t leaves = shape.pods * shape.leaves;
  const std::uint32_t spines = shape.pods * shape.spines;
  Topology topology{
      leaves * shape.hosts_per_leaf, {{"leaf", leaves}, {"spine", spines}, {"core", shape.cores}}, {}};
  attach_hosts(topology, shape.hosts_per_leaf, link);
  const NodeId first_spine = topology.hosts + leaves;
  for (NodeId leaf = 0; leaf < leaves; ++leaf) {
    for (NodeId up = 0; up < shape.spines; ++up)
      topology.links.push_back(
          {topology.hosts + leaf, first_spine + leaf / shape.leaves * shape.spines + up, link});
  }
  const std::uint32_t share = shape.cores / shape.spines;
  for (NodeId spine = 0; spine < spines; ++spine) {
    for (NodeId up = 0; up < share; ++up)
      topology.links.push_back(
          {first_spine + spine, first_spine + spines + spine % shape.spines * share + up, link});
  }
  return topology;
}

Topology fat_tree(std::uint32_t k, const LinkSpec& link) {
  return three_tier({k, k / 2, k / 2, k / 2, k * k / 4}, link);
}

}  // namespace verbatim::fabric
