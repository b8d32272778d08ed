#include "emu/fabric/routing/routing.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace verbatim::fabric {

Routing::Routing(const Topology& topology)
    : host_count_(topology.hosts),
      attachments_(host_count_),
      edges_(topology.node_count() - host_count_),
      is_link_up_(topology.links.size(), true),
      routes_to_(edges_.size()) {
  std::vector<std::uint32_t> port_counts(topology.node_count());
  for (std::uint32_t link = 0; link < topology.links.size(); ++link) {
    const auto add_direction = [&](NodeId from, std::uint32_t from_port, NodeId to, std::uint32_t to_port) {
      if (!is_switch(to)) {
        attachments_[to] = {.node = from, .port = from_port};
      } else if (is_switch(from)) {
        edges_[index_of(from)].push_back(
            {.neighbour = index_of(to), .port = from_port, .neighbour_port = to_port, .link = link});
      }
    };
    const Topology::Link& ends = topology.links[link];
    const std::uint32_t port_a = port_counts[ends.a]++;
    const std::uint32_t port_b = port_counts[ends.b]++;
    add_direction(ends.a, port_a, ends.b, port_b);
    add_direction(ends.b, port_b, ends.a, port_a);
  }
}

void Routing::set_link_up(std::size_t link, bool is_up) {
  is_link_up_[link] = is_up;
  are_all_built_ = false;
  for (RoutesToLeaf& routes : routes_to_) routes.table = nullptr;
  tables_.clear();
}

// Walks from each member back to the source, always by the first of the equal ports. These paths form a tree.
std::set<std::uint32_t> Routing::multicast_ports(NodeId switch_id, HostId source,
                                                 const std::set<HostId>& members) {
  std::set<std::uint32_t> found;
  for (const HostId member : members) {
    if (member == source) continue;
    auto [node, port_to_member] = attachments_[member];
    while (is_switch(node)) {
      if (node == switch_id) found.insert(port_to_member);
      const auto ports_to_source = ports(node, source);
      if (node == switch_id || node == switch_of(source) || ports_to_source.empty()) break;
      const Edge& edge = *std::ranges::find(edges_[index_of(node)], ports_to_source.front(), &Edge::port);
      node = edge.neighbour + host_count_;
      port_to_member = edge.neighbour_port;
    }
  }
  return found;
}

std::uint32_t Routing::destination_stride(NodeId switch_id) {
  if (strides_.empty()) {
    compute_positions();
    compute_strides();
  }
  return strides_[index_of(switch_id)];
}

void Routing::compute_positions() {
  std::vector<HostId> hosts_by_leaf(host_count_);
  std::iota(hosts_by_leaf.begin(), hosts_by_leaf.end(), 0);
  std::ranges::stable_sort(hosts_by_leaf, {}, [&](HostId host) { return switch_of(host); });
  positions_.resize(host_count_);
  for (std::uint32_t position = 0; position < host_count_; ++position)
    positions_[hosts_by_leaf[position]] = position;
}

// A switch divides a destination's position by its stride to choose an uplink: see `destination_stride` in
// the header. Leaves have a stride of 1. Each level above multiplies it by the number of uplinks of the level
// below. A stride of 0 marks a switch that the walk up from the leaves has not reached yet.
void Routing::compute_strides() {
  strides_.resize(edges_.size());
  std::vector<SwitchIndex> level;
  for (const Attachment& attachment : attachments_) {
    if (!is_switch(attachment.node) || strides_[index_of(attachment.node)] != 0) continue;
    strides_[index_of(attachment.node)] = 1;
    level.push_back(index_of(attachment.node));
  }
  const auto is_uplink = [&](const Edge& edge) { return strides_[edge.neighbour] == 0; };
  while (!level.empty()) {
    std::map<SwitchIndex, std::uint32_t> strides_above;
    for (const SwitchIndex node : level) {
      const auto uplinks = static_cast<std::uint64_t>(std::ranges::count_if(edges_[node], is_uplink));
      const std::uint64_t stride = std::min<std::uint64_t>(strides_[node] * uplinks, host_count_);
      for (const Edge& edge : edges_[node]) {
        if (is_uplink(edge)) strides_above.try_emplace(edge.neighbour, stride);
      }
    }
    level.clear();
    for (const auto& [node, stride] : strides_above) {
      strides_[node] = stride;
      level.push_back(node);
    }
  }
}

std::uint32_t Routing::links_to_furthest_leaf(NodeId switch_id) const {
  const std::vector<std::uint32_t> distances = distances_to(index_of(switch_id));
  std::uint32_t furthest = 0;
  for (const Attachment& attachment : attachments_) {
    if (is_switch(attachment.node) && distances[index_of(attachment.node)] != kUnreachable)
      furthest = std::max(furthest, distances[index_of(attachment.node)]);
  }
  return furthest;
}

// A breadth-first search.
std::vector<std::uint32_t> Routing::distances_to(SwitchIndex target) const {
  std::vector<std::uint32_t> distances(edges_.size(), kUnreachable);
  std::vector<SwitchIndex> queue{target};
  distances[target] = 0;
  for (std::size_t next = 0; next < queue.size(); ++next) {
    const SwitchIndex node = queue[next];
    for (const Edge& edge : edges_[node]) {
      if (!is_link_up_[edge.link] || distances[edge.neighbour] != kUnreachable) continue;
      distances[edge.neighbour] = distances[node] + 1;
      queue.push_back(edge.neighbour);
    }
  }
  return distances;
}

// Returns the index of the group in `port_groups_`, which holds each distinct group once.
std::uint32_t Routing::intern(const PortGroup& group) {
  const auto [entry, is_new] =
      port_group_indexes_.try_emplace(group, static_cast<std::uint32_t>(port_groups_.size()));
  if (is_new) port_groups_.push_back(group);
  return entry->second;
}

Routing::Table Routing::make_table(SwitchIndex leaf, const std::vector<SwitchIndex>& neighbours) {
  std::vector<std::uint32_t> distances = distances_to(leaf);
  // Leaves that have the same neighbours share this table. So this leaf's own entry must lead to those other
  // leaves, which are two links away.
  distances[leaf] = 2;
  Table table;
  PortGroup group;
  for (SwitchIndex node = 0; node < edges_.size(); ++node) {
    group.clear();
    for (const Edge& edge : edges_[node]) {
      if (is_link_up_[edge.link] && distances[edge.neighbour] + 1 == distances[node])
        group.push_back(edge.port);
    }
    const bool is_same_as_previous = node > 0 && port_groups_[table.back()] == group;
    table.push_back(is_same_as_previous ? table.back() : intern(group));
  }
  for (std::uint32_t index = 0; index < neighbours.size(); ++index)
    table[neighbours[index]] = kLastHop + index;
  return table;
}

void Routing::build_routes_to(SwitchIndex leaf) {
  std::map<SwitchIndex, PortGroup> ports_to_leaf;  // by neighbour
  for (const Edge& edge : edges_[leaf]) {
    if (is_link_up_[edge.link] && edge.neighbour != leaf)
      ports_to_leaf[edge.neighbour].push_back(edge.neighbour_port);
  }
  RoutesToLeaf& routes = routes_to_[leaf];
  std::vector<SwitchIndex> neighbours;
  routes.last_hops.clear();
  for (const auto& [neighbour, group] : ports_to_leaf) {
    neighbours.push_back(neighbour);
    routes.last_hops.push_back(intern(group));
  }
  Table& table = tables_[neighbours];
  if (table.empty()) table = make_table(leaf, neighbours);
  routes.table = table.data();
}

void Routing::build_all() {
  if (std::exchange(are_all_built_, true)) return;
  for (const Attachment& attachment : attachments_) {
    if (is_switch(attachment.node) && routes_to_[index_of(attachment.node)].table == nullptr)
      build_routes_to(index_of(attachment.node));
  }
}

}  // namespace verbatim::fabric
