// Shortest paths over the links that are up. Switches with the same neighbours, such as the leaves of a pod,
// are twins: only those neighbours need tell them apart. So there is one table for each set of twins, built
// when the first packet needs it.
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

  // The equal-cost egress ports of a switch towards a host; empty if there is no path.
  std::span<const std::uint32_t> ports(NodeId at, HostId destination) {
    if (destination >= attachments_.size()) return {};
    const Attachment& attachment = attachments_[destination];
    if (attachment.node == at) return {&attachment.port, 1};
    if (attachment.node < hosts_) return {};
    const Target& target = targets_[attachment.node - hosts_];
    if (target.table == nullptr) build(attachment.node - hosts_);
    const std::uint32_t entry = target.table[at - hosts_];
    return groups_[entry < kNeighbour ? entry : target.last_hops[entry - kNeighbour]];
  }
  // After this, and until a link changes, `ports` only reads.
  void build_all();

  // The node at the other end of a host's link.
  NodeId home(HostId host) const { return attachments_[host].node; }
  // How many links part that switch from the furthest one that has hosts.
  std::uint32_t reach(NodeId from) const;

  // Those on which a switch copies a multicast packet: its branches of one shortest-path tree from the
  // source.
  std::set<std::uint32_t> branches(NodeId at, HostId source, const std::set<HostId>& members);

  // A subnet manager routes a fat tree so that each level picks its way up by the next digit of the
  // destination (D-mod-K; Zahavi, 2010). This is that digit's weight at a switch.
  std::uint32_t stride(NodeId at);
  // It counts the hosts leaf by leaf, whatever their LIDs are. Call `stride` first.
  std::uint32_t place(HostId host) const { return places_[host]; }

  void set_link_up(std::size_t link, bool up);

 private:
  struct Attachment {
    NodeId node;
    std::uint32_t port;
  };
  struct Edge {
    std::uint32_t neighbour;  // counted among the switches
    std::uint32_t port;
    std::uint32_t port_back;  // the neighbour's
    std::uint32_t link;
  };

  struct Target {
    // For each switch an index into `groups_`, or from kNeighbour on, into `last_hops`.
    const std::uint32_t* table = nullptr;
    std::vector<std::uint32_t> last_hops;
  };

  static constexpr std::uint32_t kNeighbour = 1U << 31;
  static constexpr std::uint32_t kUnreached = UINT32_MAX - 1;
  std::vector<std::uint32_t> distances(std::uint32_t target) const;
  void build(std::uint32_t target);
  std::vector<std::uint32_t> make_table(std::uint32_t target, const std::vector<std::uint32_t>& neighbours);
  std::uint32_t intern(const std::vector<std::uint32_t>& group);

  std::uint32_t hosts_;
  std::vector<Attachment> attachments_;
  std::vector<std::vector<Edge>> edges_;
  std::vector<std::uint32_t> strides_;
  std::vector<std::uint32_t> places_;
  std::vector<bool> link_up_;
  std::vector<Target> targets_;
  std::map<std::vector<std::uint32_t>, std::vector<std::uint32_t>> tables_;  // by the twins' neighbours
  bool all_built_ = false;
  std::vector<std::vector<std::uint32_t>> groups_;
  std::map<std::vector<std::uint32_t>, std::uint32_t> group_index_;
};

}  // namespace verbatim::fabric
