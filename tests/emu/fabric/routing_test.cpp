#include "emu/fabric/routing/routing.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

namespace verbatim::fabric {
namespace {

// By Floyd and Warshall.
std::vector<std::vector<int>> all_distances(const Topology& topology, const std::vector<bool>& up) {
  const std::size_t nodes = topology.node_count();
  std::vector distance(nodes, std::vector(nodes, 1000));
  for (std::size_t link = 0; link < up.size(); ++link) {
    const auto& [a, b, spec] = topology.links[link];
    if (up[link]) distance[a][b] = distance[b][a] = 1;
  }
  for (std::size_t via = 0; via < nodes; ++via) {
    distance[via][via] = 0;
    for (auto& row : distance) {
      for (std::size_t to = 0; to < nodes; ++to) row[to] = std::min(row[to], row[via] + distance[via][to]);
    }
  }
  return distance;
}

TEST(Routing, TwinsShareTablesAndStillGiveAllShortestPaths) {
  std::mt19937 random(1);
  for (int round = 0; round < 60; ++round) {
    Topology topology = round % 2 == 0 ? fat_tree(4, {}) : leaf_spine(5, 2, 2, {});
    const std::uint32_t switches = topology.node_count() - topology.hosts;
    for (int extra = 0; extra < round % 3; ++extra) {
      const NodeId a = random() % switches;
      const NodeId b = (a + 1 + random() % (switches - 1)) % switches;
      topology.links.push_back({topology.hosts + a, topology.hosts + b, {}});
    }
    Routing routing(topology);
    std::vector<bool> up(topology.links.size(), true);
    for (int cut = 0; cut < 8; ++cut) {
      const auto distance = all_distances(topology, up);
      for (NodeId at = topology.hosts; at < topology.node_count(); ++at) {
        for (HostId to = 0; to < topology.hosts; ++to) {
          std::vector<std::uint32_t> expected;
          for (std::uint32_t link = 0, port = 0; link < up.size(); ++link) {
            const auto& [a, b, spec] = topology.links[link];
            if (a != at && b != at) continue;
            if (up[link] && distance[a + b - at][to] + 1 == distance[at][to]) expected.push_back(port);
            ++port;
          }
          const auto ports = routing.ports(at, to);
          ASSERT_EQ(std::vector(ports.begin(), ports.end()), expected) << round << " " << at << " " << to;
        }
      }
      const std::size_t link = topology.hosts + random() % (up.size() - topology.hosts);
      routing.set_link_up(link, up[link] = !up[link]);
    }
  }
}

}  // namespace
}  // namespace verbatim::fabric
