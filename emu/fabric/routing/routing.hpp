// The routing tables of a fabric: all shortest paths over the links that are up.
//
// A leaf is a switch that has hosts. The table of a leaf gives every switch its ports towards that leaf. One
// table for each leaf would take too much memory in a large fabric. But leaves that have the same neighbours,
// such as those of one pod, are reached by the same paths until the last hop. So such leaves share one table,
// which is built when the first packet needs it.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <vector>

#include "emu/fabric/topology/topology.hpp"

namespace verbatim::fabric {

class Routing {
 public:
  // A node's ports are numbered in the order of its links in the topology.
  explicit Routing(const Topology& topology);

  // The equal-cost egress ports of a switch towards a host. Empty if there is no path.
  std::span<const std::uint32_t> ports(NodeId switch_id, HostId destination) {
    if (destination >= attachments_.size()) return {};
    const Attachment& attachment = attachments_[destination];
    if (attachment.node == switch_id) return {&attachment.port, 1};
    if (!is_switch(attachment.node)) return {};
    const RoutesToLeaf& routes = routes_to_[index_of(attachment.node)];
    if (routes.table == nullptr) build_routes_to(index_of(attachment.node));
    const std::uint32_t entry = routes.table[index_of(switch_id)];
    return port_groups_[entry < kLastHop ? entry : routes.last_hops[entry - kLastHop]];
  }
  // After this call, and until a link changes, `ports` only reads. Several threads may then call it.
  void build_all();
  void set_link_up(std::size_t link, bool is_up);

  // The node at the other end of a host's link. It is another host only in a back-to-back topology.
  NodeId switch_of(HostId host) const { return attachments_[host].node; }
  // The number of links from this switch to the furthest switch that has hosts.
  std::uint32_t links_to_furthest_leaf(NodeId switch_id) const;
  // The ports to which a switch copies a multicast packet: its branches of one shortest-path tree from the
  // source.
  std::set<std::uint32_t> multicast_ports(NodeId switch_id, HostId source, const std::set<HostId>& members);

  // A subnet manager routes a fat tree by D-mod-K (Zahavi, 2010). It writes the destination's position as a
  // number with one digit for each level, and each level picks its uplink by its own digit. The stride is the
  // place value of that digit at this switch.
  std::uint32_t destination_stride(NodeId switch_id);
  // The position counts hosts leaf by leaf, whatever their LIDs are. Call `destination_stride` first, because
  // that computes the positions.
  std::uint32_t position_by_leaf(HostId host) const { return positions_[host]; }

 private:
  // Switches are counted from 0 here, without the hosts.
  using SwitchIndex = std::uint32_t;
  using PortGroup = std::vector<std::uint32_t>;  // the equal-cost ports of one switch
  using Table = std::vector<std::uint32_t>;      // by switch; see RoutesToLeaf::table

  // The node and the port at the other end of a host's link.
  struct Attachment {
    NodeId node;
    std::uint32_t port;
  };
  // A link from one switch to another.
  struct Edge {
    SwitchIndex neighbour;
    std::uint32_t port;
    std::uint32_t neighbour_port;
    std::uint32_t link;
  };
  struct RoutesToLeaf {
    // Has an index into `port_groups_` for each switch. The leaf's own neighbours have kLastHop plus an index
    // into `last_hops` instead, since the table is shared with other leaves.
    const std::uint32_t* table = nullptr;
    std::vector<std::uint32_t> last_hops;  // indexes into `port_groups_`
  };
  static constexpr std::uint32_t kLastHop = 1U << 31;
  static constexpr std::uint32_t kUnreachable = UINT32_MAX - 1;  // so that adding 1 does not wrap

  bool is_switch(NodeId node) const { return node >= host_count_; }
  SwitchIndex index_of(NodeId switch_id) const { return switch_id - host_count_; }
  std::vector<std::uint32_t> distances_to(SwitchIndex target) const;
  void build_routes_to(SwitchIndex leaf);
  Table make_table(SwitchIndex leaf, const std::vector<SwitchIndex>& neighbours);
  std::uint32_t intern(const PortGroup& group);
  void compute_positions();
  void compute_strides();

  std::uint32_t host_count_;
  std::vector<Attachment> attachments_;   // by host
  std::vector<std::vector<Edge>> edges_;  // by switch
  std::vector<std::uint32_t> strides_;    // by switch
  std::vector<std::uint32_t> positions_;  // by host
  std::vector<bool> is_link_up_;
  std::vector<RoutesToLeaf> routes_to_;               // by switch
  std::map<std::vector<SwitchIndex>, Table> tables_;  // by the neighbours of the leaves that share the table
  bool are_all_built_ = false;
  std::vector<PortGroup> port_groups_;
  std::map<PortGroup, std::uint32_t> port_group_indexes_;
};

}  // namespace verbatim::fabric
