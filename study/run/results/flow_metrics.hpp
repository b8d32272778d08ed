// Turns flows into metrics, together with the outcomes that the ranks of Verbatim's built-in workloads
// report. A flow is all the traffic that one QP sends, and a group is all the built-in traffic with the same
// `run_on`. Runs in the simulator and on hardware share these steps, and call them in the order in which they
// are declared.
#pragma once

#include <vector>

#include "study/run/setup/rank_assignment.hpp"

namespace verbatim::study {

// Converts a time that a rank has reported.
inline Time time_from_ns(std::uint64_t time_ns) { return static_cast<std::int64_t>(time_ns) * 1ns; }

// Adds `value` to a metric of one workload, and to the same metric of the whole run.
template <class T>
void add_to_metric(Result& result, std::size_t workload, Metric metric, T value) {
  result.metrics.add(metric, value);
  result.workloads[workload].metrics.add(metric, value);
}

// Appends the group's flow `index` to the result, with the ranks and the size that the workload gave it, and
// with the status "unfinished".
FlowResult& add_planned_flow(Result& result, const FlowGroup& group, std::size_t index);
// Marks the flow as ok, with the times that its sending rank measured.
void complete_with_rank_times(FlowResult& flow, const workloads::FlowOutcome& outcome);
// Counts the group's completed flows, failed flows and verified bytes, and returns a finding for each data
// check that failed. It also marks the flows whose data was wrong, and removes from `result` the flows that
// had no WQE to send. The group's flows must be the last ones in `result`, in their original order.
std::vector<check::Finding> count_group_outcomes(Result& result, const Scenario& scenario,
                                                 const FlowGroup& group);
// Sorts the flows by workload, and computes completion-time percentiles and goodput.
void summarize_flows(Result& result);
// Computes the duration of each workload and of the whole run, and the bandwidths of collectives.
void measure_durations(Result& result, const Scenario& scenario, const std::vector<FlowGroup>& groups);

}  // namespace verbatim::study
