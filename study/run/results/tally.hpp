// Turns flows, and the outcomes that built-in ranks report, into metrics. Runs in the simulator and on
// hardware share these steps, and call them in the order in which they are declared.
#pragma once

#include <vector>

#include "study/run/setup/rank_assignment.hpp"

namespace verbatim::study {

// Converts a time that a rank has reported.
inline Time from_rank(std::uint64_t time_ns) { return static_cast<std::int64_t>(time_ns) * 1ns; }

// Adds `value` to a metric of one workload, and to the same metric of the whole run.
template <class T>
void tally(Result& result, std::size_t workload, Metric metric, T value) {
  result.metrics.add(metric, value);
  result.workloads[workload].metrics.add(metric, value);
}

// Appends the group's flow `index` to the result, as unfinished.
FlowResult& add_planned_flow(Result& result, const FlowGroup& group, std::size_t index);
// Marks the flow as ok, with the times that its sending rank measured.
void time_by_rank(FlowResult& flow, const workloads::FlowOutcome& outcome);
// Counts the group's completed flows, failed flows and verified bytes, and returns a finding for each data
// check that failed. The group's flows must be the last ones in `result`.
std::vector<check::Finding> tally_group(Result& result, const Scenario& scenario, const FlowGroup& group);
// Sorts the flows by workload, and computes completion-time percentiles and goodput.
void summarize_flows(Result& result);
// Computes the duration of each workload and of the whole run, and the bandwidths of collectives.
void measure_durations(Result& result, const Scenario& scenario, const std::vector<FlowGroup>& groups);

}  // namespace verbatim::study
