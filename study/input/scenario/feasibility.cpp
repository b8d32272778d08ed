#include "study/input/scenario/feasibility.hpp"

#include <fmt/core.h>

#include <numeric>
#include <set>

#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

using workloads::Flow;
using workloads::Path;

// For each node, one node of the connected part that it lies in: a switch, if that part has any.
std::vector<fabric::NodeId> connected_parts(const fabric::Topology& topology) {
  std::vector<fabric::NodeId> parts(topology.nodes());
  std::iota(parts.begin(), parts.end(), 0);
  const auto part_of = [&](fabric::NodeId node) {
    while (parts[node] != node) node = parts[node] = parts[parts[node]];
    return node;
  };
  for (const fabric::Topology::Link& link : topology.links) {
    const auto [low, high] = std::minmax({part_of(link.a), part_of(link.b)});
    parts[low] = high;
  }
  for (fabric::NodeId node = 0; node < parts.size(); ++node) parts[node] = part_of(node);
  return parts;
}

double seconds_for(double bytes, Rate rate) { return bytes * 8 / rate.bits_per_second(); }

class FlowCheck {
 public:
  explicit FlowCheck(const machine::ClusterSpec& cluster)
      : cluster_(cluster), parts_(connected_parts(cluster.topology)), rates_(cluster.topology.hosts) {
    for (const fabric::Topology::Link& link : cluster.topology.links) {
      for (const fabric::NodeId end : {link.a, link.b}) {
        if (end < rates_.size()) rates_[end] = link.spec.rate;
      }
    }
  }

  // Working out the flows of a large collective takes a while, and most clusters can carry any.
  bool passes_any_flow() const {
    const auto is_fast = [](Rate rate) { return seconds_for(kLargestFlow, rate) < kRangeSeconds; };
    return std::ranges::count(parts_, parts_[0]) == std::ssize(parts_) &&
           std::ranges::all_of(rates_, is_fast) &&
           (!cluster_.host.nvlink || is_fast(cluster_.host.nvlink->rate));
  }

  void check(const Flow& flow, const Workload& workload) {
    const fabric::HostId from = cluster_.host.nic_of_rank(flow.source);
    const fabric::HostId to = flow.path == Path::kSwitch ? groups_.try_emplace(flow.group, from).first->second
                                                         : cluster_.host.nic_of_rank(flow.destination);
    const auto name = [&](fabric::HostId nic) { return cluster_.topology.name(nic); };
    if (flow.path != Path::kNvlink && parts_[from] != parts_[to]) {
      throw InputError(
          workload.place,
          fmt::format(
              "rank {} must reach rank {}, and no cables lead from {} to {}. Join them by a switch, or "
              "choose other ranks",
              flow.source, flow.path == Path::kNic ? flow.destination : cluster_.host.rank_of_nic(to),
              name(from), name(to)));
    }
    if (flow.path == Path::kSwitch && parts_[from] < cluster_.topology.hosts)
      throw InputError(workload.place, fmt::format("{} reaches no switch. Use ring or tree", name(from)));
    if (flow.path == Path::kNic && from == to) return;  // it never leaves the NIC
    for (const fabric::HostId end : {from, to}) {
      const Rate rate = flow.path == Path::kNvlink ? cluster_.host.nvlink->rate : rates_[end];
      if (seconds_for(static_cast<double>(flow.bytes), rate) < kRangeSeconds) continue;
      throw InputError(
          workload.place,
          fmt::format(
              "{} at {} take over 100 days, which is the clock's range. Send less, or use a faster link",
              show_size(static_cast<double>(flow.bytes)), exact(rate)));
    }
  }

 private:
  static constexpr double kRangeSeconds = std::chrono::duration<double>(kEndOfTime).count();

  const machine::ClusterSpec& cluster_;
  std::vector<fabric::NodeId> parts_;
  std::vector<Rate> rates_;                        // by NIC
  std::map<std::uint8_t, fabric::HostId> groups_;  // the first NIC of each that the switches serve
};

}  // namespace

void check_process_count(const Scenario& scenario) {
  std::set<std::pair<bool, std::uint32_t>>
      built_in;  // a rank has one process for the CPU and one for the GPU
  std::size_t commands = 0;
  for (const Workload& workload : scenario.workloads) {
    if (workload.program) {
      commands += workload.program->ranks.size();
    } else if (workload.run_on != RunOn::kModel) {
      for (const std::uint32_t rank : workload.ranks) built_in.emplace(workload.run_on == RunOn::kCpu, rank);
    }
    if (built_in.size() + commands <= kMaxProcesses) continue;
    throw InputError(
        workload.place,
        fmt::format("this makes {} processes in all, and the most on one machine is {}. Use fewer ranks{}",
                    built_in.size() + commands, kMaxProcesses,
                    workload.program ? "" : ", or `run_on: model`"));
  }
}

void check_flows(const Scenario& scenario) {
  FlowCheck flows(scenario.cluster);
  if (flows.passes_any_flow()) return;
  workloads::Builder builder(false);
  for (const Workload& workload : scenario.workloads) {
    if (!workload.program) workload.add_to(builder, workload.run_on != RunOn::kCpu);
  }
  const workloads::Traffic traffic = std::move(builder).finish();
  for (std::size_t index = 0; index < traffic.flows.size(); ++index)
    flows.check(traffic.flows[index], scenario.workloads[traffic.workloads[index]]);
}

}  // namespace verbatim::study
