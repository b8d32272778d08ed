// The graph of a fabric, and generators for the usual shapes.
//
// In the fabric, a host is an endpoint with exactly one link, so a machine with several NICs counts as that
// many hosts. Hosts are nodes 0 to hosts-1, and switches follow.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "emu/fabric/link/link_spec.hpp"
#include "emu/fabric/link/node.hpp"

namespace verbatim::fabric {

struct Topology {
  struct Link {
    NodeId a;
    NodeId b;
    LinkSpec spec;
  };
  // Consecutive switches that share a name, such as leaf0 to leaf3.
  struct Tier {
    std::string name;
    std::uint32_t count;
  };

  std::uint32_t hosts = 0;
  std::vector<Tier> tiers{};
  std::vector<Link> links{};
  // This many consecutive hosts are the NICs of one machine. Names call the machine a host, as in host3.nic0.
  std::uint32_t nics_per_machine = 1;

  std::uint32_t node_count() const;
  std::string name(NodeId node) const;
  // All the names, for error messages, as in "host0 to host8, switch0".
  std::string describe_names() const;
  // The nodes with this name. A machine's name gives all of its NICs.
  std::vector<NodeId> find(std::string_view name) const;
  // The indexes in `links` of all the cables between two nodes.
  std::vector<std::size_t> links_between(NodeId first, NodeId second) const;
};

// Gives each machine `nics` NICs. Each has a cable of its own to where the single NIC was connected.
Topology with_nics(const Topology& single_nic, std::uint32_t nics);

Topology back_to_back(const LinkSpec& link);
Topology star(std::uint32_t hosts, const LinkSpec& link);
Topology leaf_spine(std::uint32_t leaves, std::uint32_t spines, std::uint32_t hosts_per_leaf,
                    const LinkSpec& link);
// A rail-optimized fabric. Each machine has one NIC on each rail. A leaf serves one rail of
// `machines_per_leaf` machines, and every leaf is linked to every spine. There may be no spines.
Topology rail(std::uint32_t machines, std::uint32_t rails, std::uint32_t machines_per_leaf,
              std::uint32_t spines, const LinkSpec& link);

struct Pods {
  std::uint32_t pods;
  std::uint32_t leaves;  // in each pod
  std::uint32_t spines;  // in each pod
  std::uint32_t hosts_per_leaf;
  // A multiple of `spines`, since each spine of a pod is linked to its own share of the cores.
  std::uint32_t cores;
};
Topology three_tier(const Pods& shape, const LinkSpec& link);
// The k-ary fat tree of Al-Fares et al. (SIGCOMM 2008), with k pods and k^3/4 hosts. `k` must be even.
Topology fat_tree(std::uint32_t k, const LinkSpec& link);

}  // namespace verbatim::fabric
