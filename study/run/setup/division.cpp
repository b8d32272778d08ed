#include "study/run/setup/division.hpp"

#include <algorithm>

namespace verbatim::study {
namespace {

// So many, with their switches, fit a core's second-level cache.
constexpr std::uint32_t kHostsPerPartition = 128;

// Each of these reads or changes the state of far nodes at once.
const char* obstacle(const Scenario& scenario, const RunOptions& options) {
  const fabric::SwitchSpec& switches = scenario.cluster.switches;
  if (std::ranges::any_of(
          scenario.workloads,
          [](const Workload& each) { return each.program || each.run_on != RunOn::kModel; }) ||
      !scenario.cluster.sockets.empty())
    return "not all workloads run on `model`";
  if (std::ranges::any_of(scenario.workloads,
                          [](const Workload& each) { return each.setting.nvlink_ranks > 1; }))
    return "a workload uses NVLink";
  if (switches.reduction_slots) return "the switches reduce";
  if (options.capture != nullptr || options.trace != nullptr || options.surveys)
    return "a capture, a trace or a report is being written";
  if (!switches.kind->can_be_partitioned) return "the fabric is a scheduled one";
  if (switches.pfc && switches.pfc->watchdog) return "the PFC watchdog is on";
  if (std::ranges::any_of(scenario.faults, [](const Fault& fault) { return fault.after.has_value(); }))
    return "a fault counts bytes";
  return nullptr;
}

}  // namespace

fabric::Partitioning divide(const Scenario& scenario, const RunOptions& options,
                        std::vector<std::string>& notes) {
  const fabric::Topology& topology = scenario.cluster.topology;
  const char* reason = obstacle(scenario, options);
  fabric::Partitioning division;
  if (reason == nullptr)
    division = fabric::partition_topology(topology, std::max(topology.hosts / kHostsPerPartition, options.threads));
  if (options.threads > 1 && division.count == 0) {
    notes.push_back(std::string("--threads is unused, because ") +
                    (reason != nullptr ? reason : "a link has no delay, or the hosts are too few"));
  }
  return division;
}

}  // namespace verbatim::study
