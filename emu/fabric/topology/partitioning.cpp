#include "emu/fabric/topology/partitioning.hpp"

#include <algorithm>
#include <numeric>

namespace verbatim::fabric {
namespace {

constexpr std::uint32_t kUnassigned = UINT32_MAX;

class Partitioner {
 public:
  explicit Partitioner(const Topology& topology)
      : topology_(topology),
        neighbours_(topology.node_count()),
        partition_of_(topology.node_count(), kUnassigned) {
    for (const Topology::Link& link : topology.links) {
      neighbours_[link.a].push_back(link.b);
      neighbours_[link.b].push_back(link.a);
    }
  }

  // Divides the hosts into about `count` partitions. The hosts of one switch stay together, unless that would
  // give a partition more than 1.5 times its fair share.
  void assign_hosts(std::uint32_t count) {
    visit_order_.resize(topology_.hosts);
    std::iota(visit_order_.begin(), visit_order_.end(), 0);
    const auto switch_of = [&](NodeId host) { return neighbours_[host].front(); };
    std::ranges::stable_sort(visit_order_, {}, switch_of);
    const std::uint32_t fair_share = (topology_.hosts + count - 1) / count;
    for (std::size_t index = 0; index < visit_order_.size(); ++index) {
      const NodeId host = visit_order_[index];
      const bool is_on_same_switch = index > 0 && switch_of(host) == switch_of(visit_order_[index - 1]);
      const std::uint32_t limit = is_on_same_switch ? fair_share + fair_share / 2 : fair_share;
      if (port_counts_.empty() || port_counts_.back() >= limit) port_counts_.push_back(0);
      ++port_counts_.back();
      partition_of_[host] = static_cast<std::uint32_t>(port_counts_.size() - 1);
    }
  }

  // Goes breadth first from the hosts. Each switch joins the least loaded partition among its neighbours.
  void assign_switches() {
    std::vector<bool> is_listed(topology_.node_count());
    std::fill_n(is_listed.begin(), topology_.hosts, true);
    for (std::size_t index = 0; index < visit_order_.size(); ++index) {
      const NodeId node = visit_order_[index];
      for (const NodeId neighbour : neighbours_[node]) {
        if (!is_listed[neighbour]) visit_order_.push_back(neighbour);
        is_listed[neighbour] = true;
      }
      if (node < topology_.hosts) continue;
      partition_of_[node] = least_loaded_around(node);
      port_counts_[partition_of_[node]] += neighbours_[node].size();
    }
    std::ranges::replace(partition_of_, kUnassigned, 0U);  // switches that no host reaches
  }

  Partitioning result() const {
    Partitioning partitioning{.count = static_cast<std::uint32_t>(port_counts_.size()),
                              .of_node = partition_of_};
    for (const Topology::Link& link : topology_.links) {
      if (partition_of_[link.a] != partition_of_[link.b])
        partitioning.lookahead = std::min(partitioning.lookahead, link.spec.delay);
    }
    return partitioning;
  }

 private:
  std::uint32_t least_loaded_around(NodeId node) const {
    std::uint32_t best = kUnassigned;
    for (const NodeId neighbour : neighbours_[node]) {
      const std::uint32_t candidate = partition_of_[neighbour];
      if (candidate == kUnassigned) continue;
      if (best == kUnassigned || port_counts_[candidate] < port_counts_[best]) best = candidate;
    }
    return best;
  }

  const Topology& topology_;
  std::vector<std::vector<NodeId>> neighbours_;  // by node
  std::vector<std::uint32_t> partition_of_;      // by node
  std::vector<std::uint64_t> port_counts_;       // by partition; the measure of its load
  std::vector<NodeId> visit_order_;
};

}  // namespace

Partitioning partition_topology(const Topology& topology, std::uint32_t count) {
  if (count < 2) return {};
  Partitioner partitioner(topology);
  partitioner.assign_hosts(count);
  partitioner.assign_switches();
  Partitioning partitioning = partitioner.result();
  return partitioning.count > 1 && partitioning.lookahead > Time{} ? partitioning : Partitioning{};
}

}  // namespace verbatim::fabric
