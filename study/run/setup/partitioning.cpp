#include "study/run/setup/partitioning.hpp"

#include <algorithm>

namespace verbatim::study {
namespace {

// The state of this many hosts and their switches fits in a core's L2 cache.
constexpr std::uint32_t kHostsPerPartition = 128;

// Returns why the run cannot be partitioned, or null if it can. Partitions may affect each other only through
// links with a delay, and each feature below reads or changes the state of distant nodes immediately.
const char* find_partitioning_obstacle(const Scenario& scenario, const RunOptions& options) {
  const auto needs_processes = [](const Workload& workload) {
    return workload.program || workload.run_on != RunOn::kModel;
  };
  const auto uses_nvlink = [](const Workload& workload) { return workload.setting.nvlink_ranks > 1; };
  const auto has_byte_trigger = [](const Fault& fault) { return fault.after.has_value(); };
  const fabric::SwitchSpec& switches = scenario.cluster.switches;

  if (std::ranges::any_of(scenario.workloads, needs_processes) || !scenario.cluster.sockets.empty())
    return "not all workloads run on `model`";
  if (std::ranges::any_of(scenario.workloads, uses_nvlink)) return "a workload uses NVLink";
  if (switches.reduction_slots) return "the switches perform reductions";
  if (options.capture != nullptr || options.trace != nullptr || options.surveys)
    return "a capture, a trace or a report is being written";
  if (!switches.kind->can_be_partitioned) return "the fabric is a scheduled (VOQ) fabric";
  if (switches.pfc && switches.pfc->watchdog) return "the PFC watchdog is on";
  if (std::ranges::any_of(scenario.faults, has_byte_trigger))
    return "a fault begins after a number of bytes has been sent";
  return nullptr;
}

}  // namespace

fabric::Partitioning choose_partitioning(const Scenario& scenario, const RunOptions& options,
                                     std::vector<std::string>& notes) {
  const fabric::Topology& topology = scenario.cluster.topology;
  const char* obstacle = find_partitioning_obstacle(scenario, options);
  fabric::Partitioning partitioning;
  if (obstacle == nullptr)
    partitioning = fabric::partition_topology(topology, std::max(topology.hosts / kHostsPerPartition, options.threads));
  if (options.threads > 1 && partitioning.count == 0) {
    const std::string reason =
        obstacle != nullptr ? obstacle : "a link has no delay, or there are too few hosts";
    notes.push_back("--threads is unused, because " + reason);
  }
  return partitioning;
}

}  // namespace verbatim::study
