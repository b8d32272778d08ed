#include "emu/fabric/topology/division.hpp"

#include <algorithm>
#include <numeric>

namespace verbatim::fabric {

Division divide(const Topology& topology, std::uint32_t count) {
  constexpr std::uint32_t kNone = UINT32_MAX;
  if (count < 2) return {};
  std::vector<std::vector<NodeId>> neighbours(topology.nodes());
  for (const Topology::Link& link : topology.links) {
    neighbours[link.a].push_back(link.b);
    neighbours[link.b].push_back(link.a);
  }

  // Hosts stay with the others of their switch, unless those are far too many.
  std::vector<NodeId> order(topology.hosts);
  std::iota(order.begin(), order.end(), 0);
  const auto home = [&](NodeId host) { return neighbours[host].front(); };
  std::ranges::stable_sort(order, {}, home);
  const std::uint32_t share = (topology.hosts + count - 1) / count;
  Division division{0, std::vector(topology.nodes(), kNone)};
  std::vector<std::uint64_t> ports;
  for (std::size_t at = 0; at < order.size(); ++at) {
    if (at == 0 || ports.back() >= (home(order[at]) == home(order[at - 1]) ? share + share / 2 : share))
      ports.push_back(0);
    ++ports.back();
    division.of_node[order[at]] = static_cast<std::uint32_t>(ports.size() - 1);
  }
  division.count = static_cast<std::uint32_t>(ports.size());

  // Then, tier by tier, each switch joins the least loaded of its neighbours below.
  std::vector<bool> listed(topology.nodes());
  std::fill_n(listed.begin(), topology.hosts, true);
  for (std::size_t at = 0; at < order.size(); ++at) {
    const NodeId node = order[at];
    std::uint32_t best = division.of_node[node];
    for (const NodeId other : neighbours[node]) {
      const std::uint32_t theirs = division.of_node[other];
      const bool counts = node >= topology.hosts && theirs != kNone;
      if (counts && (best == kNone || ports[theirs] < ports[best])) best = theirs;
      if (!listed[other]) order.push_back(other);
      listed[other] = true;
    }
    if (node >= topology.hosts) ports[division.of_node[node] = best] += neighbours[node].size();
  }
  std::ranges::replace(division.of_node, kNone, 0U);

  for (const Topology::Link& link : topology.links) {
    if (division.of_node[link.a] != division.of_node[link.b])
      division.lookahead = std::min(division.lookahead, link.spec.delay);
  }
  return division.count > 1 && division.lookahead > Time{} ? division : Division{};
}

}  // namespace verbatim::fabric
