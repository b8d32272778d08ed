// The graph of a fabric. Its hosts are nodes 0 to hosts-1, and each has exactly one link; switches follow. A
// machine with several NICs is as many of these hosts.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "emu/fabric/link/port.hpp"

namespace verbatim::fabric {

struct Topology {
  struct Link {
    NodeId a;
    NodeId b;
    LinkSpec spec;
  };
  // A run of switches that share a name, such as leaf0 to leaf3.
  struct Tier {
    std::string name;
    std::uint32_t count;
  };

  std::uint32_t hosts = 0;
  std::vector<Tier> tiers;
  std::vector<Link> links;
  std::uint32_t nics = 1;  // so many hosts in a row share a name, as in host3.nic0

  std::uint32_t nodes() const;
  std::string name(NodeId node) const;
  // All of them, as in "host0 to host8, switch0".
  std::string names() const;
  // Several for the name that the NICs of a machine share.
  std::vector<NodeId> find(std::string_view name) const;
  // Indexes into `links` of all cables between two nodes.
  std::vector<std::size_t> links_between(NodeId a, NodeId b) const;
};

// Each host becomes `nics` of them, each with a cable of its own to where the one went.
Topology with_nics(const Topology& single, std::uint32_t nics);

Topology back_to_back(const LinkSpec& link);
Topology star(std::uint32_t hosts, const LinkSpec& link);
Topology leaf_spine(std::uint32_t leaves, std::uint32_t spines, std::uint32_t hosts_per_leaf,
                    const LinkSpec& link);
// Each NIC of a host goes to the leaf of its rail, which it shares with the same NIC of `hosts_per_leaf`
// hosts. All leaves meet at each spine, if there is any.
Topology rail(std::uint32_t hosts, std::uint32_t rails, std::uint32_t hosts_per_leaf, std::uint32_t spines,
              const LinkSpec& link);
struct Pods {
  std::uint32_t pods;
  std::uint32_t leaves;  // these two in each pod
  std::uint32_t spines;
  std::uint32_t hosts_per_leaf;
  std::uint32_t cores;  // a multiple of `spines`: each spine of a pod has its own share of them
};
Topology three_tier(const Pods& shape, const LinkSpec& link);
// The k-ary fat tree of Al-Fares et al. (SIGCOMM 2008): k pods, k^3/4 hosts. `k` is even.
Topology fat_tree(std::uint32_t k, const LinkSpec& link);

}  // namespace verbatim::fabric
