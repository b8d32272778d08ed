// Routing tables against an independent computation of shortest paths, and the paths that ECMP picks from
// them.
#include "emu/fabric/routing/routing.hpp"

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "tests/support/network.hpp"

namespace verbatim::fabric {
namespace {

using Distances = std::vector<std::vector<int>>;

// The Floyd-Warshall algorithm.
Distances all_distances(const Topology& topology, const std::vector<bool>& is_link_up) {
  constexpr int kUnreachable = 1000;
  const std::size_t nodes = topology.node_count();
  Distances distances(nodes, std::vector(nodes, kUnreachable));
  for (std::size_t index = 0; index < topology.links.size(); ++index) {
    if (!is_link_up[index]) continue;
    const Topology::Link& link = topology.links[index];
    distances[link.a][link.b] = 1;
    distances[link.b][link.a] = 1;
  }
  for (std::size_t via = 0; via < nodes; ++via) {
    distances[via][via] = 0;
    for (std::vector<int>& row : distances) {
      for (std::size_t to = 0; to < nodes; ++to) row[to] = std::min(row[to], row[via] + distances[via][to]);
    }
  }
  return distances;
}

std::vector<std::uint32_t> ports_on_shortest_paths(const Topology& topology,
                                                   const std::vector<bool>& is_link_up,
                                                   const Distances& distances, NodeId from, HostId to) {
  std::vector<std::uint32_t> ports;
  std::uint32_t port = 0;
  for (std::size_t index = 0; index < topology.links.size(); ++index) {
    const Topology::Link& link = topology.links[index];
    if (link.a != from && link.b != from) continue;
    const NodeId neighbour = link.a == from ? link.b : link.a;
    if (is_link_up[index] && distances[neighbour][to] + 1 == distances[from][to]) ports.push_back(port);
    ++port;
  }
  return ports;
}

void add_link_between_random_switches(Topology& topology, std::mt19937& random) {
  const std::uint32_t switches = topology.node_count() - topology.hosts;
  const NodeId first = random() % switches;
  const NodeId second = (first + 1 + random() % (switches - 1)) % switches;
  topology.links.push_back({.a = topology.hosts + first, .b = topology.hosts + second, .spec = {}});
}

// Leaves with the same neighbours share a table. The extra links and the outages break such symmetries.
TEST(Routing, GivesAllShortestPathsAsLinksFailAndRecover) {
  std::mt19937 random(1);
  for (int round = 0; round < 60; ++round) {
    Topology topology = round % 2 == 0
                            ? fat_tree(4, LinkSpec{})
                            : leaf_spine(/*leaves=*/5, /*spines=*/2, /*hosts_per_leaf=*/2, LinkSpec{});
    for (int extra = 0; extra < round % 3; ++extra) add_link_between_random_switches(topology, random);
    Routing routing(topology);
    std::vector<bool> is_link_up(topology.links.size(), true);
    for (int change = 0; change < 8; ++change) {
      const Distances distances = all_distances(topology, is_link_up);
      for (NodeId from = topology.hosts; from < topology.node_count(); ++from) {
        for (HostId to = 0; to < topology.hosts; ++to) {
          const auto ports = routing.ports(from, to);
          ASSERT_EQ(std::vector(ports.begin(), ports.end()),
                    ports_on_shortest_paths(topology, is_link_up, distances, from, to))
              << "round " << round << ", from " << from << " to " << to;
        }
      }
      // The hosts' links come first, and stay up.
      const std::size_t link = topology.hosts + random() % (is_link_up.size() - topology.hosts);
      is_link_up[link].flip();
      routing.set_link_up(link, is_link_up[link]);
    }
  }
}

TEST(Routing, EcmpHashesTheSourcePortOverAllShortestPaths) {
  const Topology topology = fat_tree(4, LinkSpec{});
  Network network(topology);
  const auto paths_to = [&](HostId destination) {
    std::set<std::vector<NodeId>> paths;
    for (std::uint16_t port = 0xc000; port < 0xc100; ++port)
      paths.insert(network.fabric.path({.source = 0, .destination = destination, .udp_source_port = port}));
    return paths;
  };
  EXPECT_EQ(topology.hosts, 16U);
  EXPECT_EQ(paths_to(1).size(), 1U);   // on the same leaf
  EXPECT_EQ(paths_to(2).size(), 2U);   // in the same pod
  EXPECT_EQ(paths_to(15).size(), 4U);  // in another pod
  EXPECT_EQ(paths_to(15).begin()->size(), 5U);

  const std::size_t link =
      topology.links_between(topology.find("spine6").at(0), topology.find("leaf7").at(0)).at(0);
  network.fabric.begin_outage(link);
  EXPECT_EQ(paths_to(15).size(), 2U);
  network.fabric.end_outage(link);
  EXPECT_EQ(paths_to(15).size(), 4U);
}

}  // namespace
}  // namespace verbatim::fabric
