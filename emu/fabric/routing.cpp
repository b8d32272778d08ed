#include "emu/fabric/routing.hpp"

#include <algorithm>
#include <utility>

namespace verbatim::fabric {

Routing::Routing(const Topology& topology)
    : hosts_(topology.hosts),
      attachments_(hosts_),
      edges_(topology.nodes() - hosts_),
      link_up_(topology.links.size(), true),
      tables_(edges_.size()) {
  std::vector<std::uint32_t> ports(topology.nodes());
  for (std::size_t link = 0; link < topology.links.size(); ++link) {
    const auto add = [&](NodeId from, NodeId to) {
      const std::uint32_t port = ports[from]++;
      if (to < hosts_) {
        attachments_[to] = {from, port};
      } else if (from >= hosts_) {
        edges_[from - hosts_].push_back({to - hosts_, port, link});
      }
    };
    add(topology.links[link].a, topology.links[link].b);
    add(topology.links[link].b, topology.links[link].a);
  }
}

void Routing::set_link_up(std::size_t link, bool up) {
  link_up_[link] = up;
  for (auto& table : tables_) table.clear();
}

// Each member's way back to the source, always by the first of equal ports, joins the others' in a tree.
std::set<std::uint32_t> Routing::branches(NodeId at, HostId source, const std::set<HostId>& members) {
  std::set<std::uint32_t> found;
  for (const HostId member : members) {
    auto [node, down] = attachments_[member];
    while (member != source && node >= hosts_) {
      if (node == at) found.insert(down);
      const auto towards_source = ports(node, source);
      if (node == at || node == attachments_[source].node || towards_source.empty()) break;
      const Edge& up = *std::ranges::find(edges_[node - hosts_], towards_source.front(), &Edge::port);
      node = up.neighbour + hosts_;
      down = std::ranges::find(edges_[up.neighbour], up.link, &Edge::link)->port;
    }
  }
  return found;
}

std::uint32_t Routing::stride(NodeId at) {
  if (!strides_.empty()) return strides_[at - hosts_];
  strides_.resize(edges_.size());
  std::vector<std::uint32_t> level;
  for (const Attachment& attachment : attachments_) {
    if (attachment.node >= hosts_ && std::exchange(strides_[attachment.node - hosts_], 1) == 0)
      level.push_back(attachment.node - hosts_);
  }
  while (!level.empty()) {
    std::map<std::uint32_t, std::uint32_t> above;
    for (const std::uint32_t node : level) {
      const auto leads_up = [&](const Edge& edge) { return strides_[edge.neighbour] == 0; };
      const auto ways = static_cast<std::uint64_t>(std::ranges::count_if(edges_[node], leads_up));
      for (const Edge& edge : edges_[node]) {
        if (leads_up(edge))
          above.try_emplace(edge.neighbour, std::min<std::uint64_t>(strides_[node] * ways, hosts_));
      }
    }
    level.clear();
    for (const auto& [node, weight] : above) strides_[level.emplace_back(node)] = weight;
  }
  return strides_[at - hosts_];
}

std::uint32_t Routing::reach(NodeId from) const {
  const std::vector<std::uint32_t> distance = distances(from - hosts_);
  std::uint32_t furthest = 0;
  for (const Attachment& attachment : attachments_) {
    if (attachment.node >= hosts_ && distance[attachment.node - hosts_] != kUnreached)
      furthest = std::max(furthest, distance[attachment.node - hosts_]);
  }
  return furthest;
}

std::vector<std::uint32_t> Routing::distances(std::uint32_t target) const {
  std::vector<std::uint32_t> distance(edges_.size(), kUnreached);
  std::vector<std::uint32_t> frontier{target};
  distance[target] = 0;
  for (std::size_t next = 0; next < frontier.size(); ++next) {
    const std::uint32_t at = frontier[next];
    for (const Edge& edge : edges_[at]) {
      if (!link_up_[edge.link] || distance[edge.neighbour] != kUnreached) continue;
      distance[edge.neighbour] = distance[at] + 1;
      frontier.push_back(edge.neighbour);
    }
  }
  return distance;
}

void Routing::build(std::uint32_t target) {
  const std::vector<std::uint32_t> distance = distances(target);
  std::vector<std::uint32_t> group;
  for (std::size_t at = 0; at < edges_.size(); ++at) {
    group.clear();
    for (const Edge& edge : edges_[at]) {
      if (link_up_[edge.link] && distance[edge.neighbour] + 1 == distance[at]) group.push_back(edge.port);
    }
    const auto [entry, added] = group_index_.try_emplace(group, static_cast<std::uint32_t>(groups_.size()));
    if (added) groups_.push_back(group);
    tables_[target].push_back(entry->second);
  }
}

}  // namespace verbatim::fabric
