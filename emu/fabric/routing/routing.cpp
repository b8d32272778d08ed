#include "emu/fabric/routing/routing.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace verbatim::fabric {

Routing::Routing(const Topology& topology)
    : hosts_(topology.hosts),
      attachments_(hosts_),
      edges_(topology.nodes() - hosts_),
      link_up_(topology.links.size(), true),
      targets_(edges_.size()) {
  std::vector<std::uint32_t> ports(topology.nodes());
  for (std::uint32_t link = 0; link < topology.links.size(); ++link) {
    const auto add = [&](NodeId from, std::uint32_t port, NodeId to, std::uint32_t port_back) {
      if (to < hosts_) {
        attachments_[to] = {from, port};
      } else if (from >= hosts_) {
        edges_[from - hosts_].push_back({to - hosts_, port, port_back, link});
      }
    };
    const auto& [a, b, spec] = topology.links[link];
    const std::uint32_t at_a = ports[a]++;
    const std::uint32_t at_b = ports[b]++;
    add(a, at_a, b, at_b);
    add(b, at_b, a, at_a);
  }
}

void Routing::set_link_up(std::size_t link, bool up) {
  link_up_[link] = up;
  all_built_ = false;
  for (Target& target : targets_) target.table = nullptr;
  tables_.clear();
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
      down = up.port_back;
    }
  }
  return found;
}

std::uint32_t Routing::stride(NodeId at) {
  if (!strides_.empty()) return strides_[at - hosts_];
  strides_.resize(edges_.size());
  std::vector<HostId> by_leaf(hosts_);
  std::iota(by_leaf.begin(), by_leaf.end(), 0);
  std::ranges::stable_sort(by_leaf, {}, [&](HostId host) { return home(host); });
  places_.resize(hosts_);
  for (std::uint32_t place = 0; place < hosts_; ++place) places_[by_leaf[place]] = place;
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

std::uint32_t Routing::intern(const std::vector<std::uint32_t>& group) {
  const auto [entry, added] = group_index_.try_emplace(group, static_cast<std::uint32_t>(groups_.size()));
  if (added) groups_.push_back(group);
  return entry->second;
}

std::vector<std::uint32_t> Routing::make_table(std::uint32_t target,
                                               const std::vector<std::uint32_t>& neighbours) {
  std::vector<std::uint32_t> distance = distances(target);
  distance[target] = 2;  // as it is from its twins
  std::vector<std::uint32_t> table;
  std::vector<std::uint32_t> group;
  for (std::size_t at = 0; at < edges_.size(); ++at) {
    group.clear();
    for (const Edge& edge : edges_[at]) {
      if (link_up_[edge.link] && distance[edge.neighbour] + 1 == distance[at]) group.push_back(edge.port);
    }
    table.push_back(at > 0 && groups_[table.back()] == group ? table.back() : intern(group));
  }
  for (std::uint32_t at = 0; at < neighbours.size(); ++at) table[neighbours[at]] = kNeighbour + at;
  return table;
}

void Routing::build(std::uint32_t target) {
  std::map<std::uint32_t, std::vector<std::uint32_t>> ways_in;
  for (const Edge& edge : edges_[target]) {
    if (link_up_[edge.link] && edge.neighbour != target) ways_in[edge.neighbour].push_back(edge.port_back);
  }
  std::vector<std::uint32_t> neighbours;
  targets_[target].last_hops.clear();
  for (const auto& [neighbour, group] : ways_in) {
    neighbours.push_back(neighbour);
    targets_[target].last_hops.push_back(intern(group));
  }
  std::vector<std::uint32_t>& table = tables_[neighbours];
  if (table.empty()) table = make_table(target, neighbours);
  targets_[target].table = table.data();
}

void Routing::build_all() {
  if (std::exchange(all_built_, true)) return;
  for (const Attachment& attachment : attachments_) {
    if (attachment.node >= hosts_ && targets_[attachment.node - hosts_].table == nullptr)
      build(attachment.node - hosts_);
  }
}

}  // namespace verbatim::fabric
