// Fills in a result's flows and metrics from what the simulator observed. study/hardware/ has the counterpart
// for runs on hardware, and flow_metrics.hpp has the steps that both share.
#pragma once

#include <vector>

#include "study/run/observers/run_monitor.hpp"
#include "study/run/setup/rank_assignment.hpp"

namespace verbatim::study {

// Returns the simulated time that the result treats as time 0. `setup_end` is when the workloads were
// started.
Time find_time_origin(const std::vector<FlowGroup>& groups, const RunMonitor& monitor, Time setup_end);
// Adds the flows of Verbatim's built-in workloads, and one flow for each sending QP of the users' own
// programs, to `result`, which must already list the workloads, and computes their metrics. Reports wrong
// data to `findings`.
void measure_simulated_flows(Result& result, const Scenario& scenario, const std::vector<FlowGroup>& groups,
                             const RunMonitor& monitor, Time origin, FindingLog& findings);
// Sets the metrics that come from the counters of the fabric and the GPUs. Call it after
// measure_simulated_flows(), because both set the run's `sim_time`, `drops` and `ecn_marks`. That function
// derives them from the flows alone, and this one replaces them with `simulated_time` and the counts of the
// whole fabric.
void measure_cluster(Result& result, machine::Cluster& cluster, Time simulated_time);

}  // namespace verbatim::study
