// In a fabric::Topology, each NIC is one node. The first `topology.hosts` nodes are the NICs, and the
// switches follow.
#include "study/input/scenario/feasibility.hpp"

#include <fmt/core.h>

#include <numeric>
#include <set>

#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

using workloads::Flow;
using workloads::Path;

// Labels each node with the highest node number in its connected component (union-find). Switches are
// numbered after hosts, so the label is a switch if the component has any.
std::vector<fabric::NodeId> label_components(const fabric::Topology& topology) {
  std::vector<fabric::NodeId> parents(topology.node_count());
  std::iota(parents.begin(), parents.end(), 0);
  const auto find_root = [&](fabric::NodeId node) {
    while (parents[node] != node) {
      parents[node] = parents[parents[node]];
      node = parents[node];
    }
    return node;
  };
  for (const fabric::Topology::Link& link : topology.links) {
    const auto [lower_root, higher_root] = std::minmax({find_root(link.a), find_root(link.b)});
    parents[lower_root] = higher_root;
  }
  for (fabric::NodeId node = 0; node < parents.size(); ++node) parents[node] = find_root(node);
  return parents;
}

bool fits_in_clock_range(std::uint64_t bytes, Rate rate) {
  constexpr double kClockRangeSeconds = std::chrono::duration<double>(kEndOfTime).count();
  return static_cast<double>(bytes) * 8 / rate.bits_per_second() < kClockRangeSeconds;
}

class FlowFeasibility {
 public:
  explicit FlowFeasibility(const machine::ClusterSpec& cluster)
      : cluster_(cluster),
        components_(label_components(cluster.topology)),
        nic_rates_(cluster.topology.hosts) {
    for (const fabric::Topology::Link& link : cluster.topology.links) {
      for (const fabric::NodeId node : {link.a, link.b}) {
        if (node < cluster.topology.hosts) nic_rates_[node] = link.spec.rate;
      }
    }
  }

  // Whether the fabric is connected, and every link of a host is fast enough for the largest possible flow.
  bool can_carry_any_flow() const {
    const auto is_fast_enough = [](Rate rate) { return fits_in_clock_range(kMaxFlowBytes, rate); };
    const bool is_connected = std::ranges::count(components_, components_[0]) == std::ssize(components_);
    const auto& nvlink = cluster_.host.nvlink;
    return is_connected && std::ranges::all_of(nic_rates_, is_fast_enough) &&
           (!nvlink || is_fast_enough(nvlink->rate));
  }

  void check(const Flow& flow, const Workload& workload) {
    if (flow.path == Path::kNvlink) {
      check_duration(flow, cluster_.host.nvlink->rate, workload);
      return;
    }
    const fabric::Topology& topology = cluster_.topology;
    const fabric::HostId source_nic = cluster_.host.nic_of_rank(flow.source);
    // A flow with Path::kSwitch carries one rank's part of an all-reduce that the switches compute. The
    // members of its group must all reach each other, so each is checked against the first.
    const bool is_reduction = flow.path == Path::kSwitch;
    const fabric::HostId peer_nic =
        is_reduction ? first_nic_of_group_.try_emplace(flow.group, source_nic).first->second
                     : cluster_.host.nic_of_rank(flow.destination);
    if (components_[source_nic] != components_[peer_nic]) {
      const std::uint32_t peer_rank = is_reduction ? cluster_.host.rank_of_nic(peer_nic) : flow.destination;
      throw InputError(
          workload.location,
          fmt::format("rank {} must reach rank {}, but no cables lead from {} to {}. Join them by a "
                      "switch, or choose other ranks",
                      flow.source, peer_rank, topology.name(source_nic), topology.name(peer_nic)));
    }
    const bool reaches_switch = components_[source_nic] >= topology.hosts;
    if (is_reduction && !reaches_switch) {
      throw InputError(workload.location, fmt::format("{} reaches no switch. Use the ring or tree algorithm",
                                                      topology.name(source_nic)));
    }
    const bool is_loopback = !is_reduction && source_nic == peer_nic;
    if (is_loopback) return;
    check_duration(flow, nic_rates_[source_nic], workload);
    check_duration(flow, nic_rates_[peer_nic], workload);
  }

 private:
  static void check_duration(const Flow& flow, Rate rate, const Workload& workload) {
    if (fits_in_clock_range(flow.bytes, rate)) return;
    throw InputError(workload.location,
                     fmt::format("sending {} at {} takes over 100 days, which is the range of the simulated "
                                 "clock. Send less, or use a faster link",
                                 format_size(static_cast<double>(flow.bytes)), format_exact(rate)));
  }

  const machine::ClusterSpec& cluster_;
  std::vector<fabric::NodeId> components_;  // Indexed by node.
  std::vector<Rate> nic_rates_;
  std::map<std::uint8_t, fabric::HostId> first_nic_of_group_;
};

}  // namespace

void check_process_count(const Scenario& scenario) {
  // On each rank, all built-in workloads on the CPU share one process, and all those on the GPU share
  // another.
  std::set<std::uint32_t> cpu_ranks;
  std::set<std::uint32_t> gpu_ranks;
  std::size_t command_processes = 0;
  for (const Workload& workload : scenario.workloads) {
    if (workload.program) {
      command_processes += workload.program->ranks.size();
    } else if (workload.run_on == RunOn::kCpu) {
      cpu_ranks.insert(workload.ranks.begin(), workload.ranks.end());
    } else if (workload.run_on != RunOn::kModel) {
      gpu_ranks.insert(workload.ranks.begin(), workload.ranks.end());
    }
    const std::size_t processes = cpu_ranks.size() + gpu_ranks.size() + command_processes;
    if (processes <= kMaxProcesses) continue;
    throw InputError(
        workload.location,
        fmt::format("this makes {} processes in all, but the maximum on one machine is {}. Use fewer ranks{}",
                    processes, kMaxProcesses, workload.program ? "" : ", or `run_on: model`"));
  }
}

void check_flows_can_complete(const Scenario& scenario) {
  FlowFeasibility feasibility(scenario.cluster);
  // Listing the flows of a large collective is slow, and for most clusters it is unnecessary.
  if (feasibility.can_carry_any_flow()) return;
  workloads::Builder builder(/*has_payload=*/false);
  for (const Workload& workload : scenario.workloads) {
    if (!workload.program) workload.add_to(builder, /*has_nvlink=*/workload.run_on != RunOn::kCpu);
  }
  const workloads::Traffic traffic = std::move(builder).finish();
  for (std::size_t i = 0; i < traffic.flows.size(); ++i)
    feasibility.check(traffic.flows[i], scenario.workloads[traffic.workload_of_flow[i]]);
}

}  // namespace verbatim::study
