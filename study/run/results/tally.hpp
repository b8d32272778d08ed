// Turns flows and the ranks' outcomes into metrics, wherever they ran.
#pragma once

#include <vector>

#include "study/run/setup/rank_assignment.hpp"

namespace verbatim::study {

inline Time from_rank(std::uint64_t time_ns) { return static_cast<std::int64_t>(time_ns) * 1ns; }

// To the run's metrics, and to those of one workload.
template <class T>
void tally(Result& result, std::size_t workload, Metric metric, T value) {
  result.metrics.add(metric, value);
  result.workloads[workload].metrics.add(metric, value);
}

FlowResult& add_planned_flow(Result& result, const FlowGroup& group, std::size_t index);
// Marks it as ok, with the times that its sender took.
void time_by_rank(FlowResult& flow, const workloads::FlowOutcome& outcome);
// When all of a group's flows have been added. Counts them and its checks, and returns those that failed.
std::vector<check::Finding> tally_group(Result& result, const Scenario& scenario, const FlowGroup& group);
// These two at the end, in this order.
void summarize_flows(Result& result);
void measure_durations(Result& result, const Scenario& scenario, const std::vector<FlowGroup>& groups);

}  // namespace verbatim::study
