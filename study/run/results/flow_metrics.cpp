#include "study/run/results/flow_metrics.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "emu/sim/statistics.hpp"

namespace verbatim::study {
namespace {

// The smallest interval that covers all the intervals added to it.
struct CoveringInterval {
  Time begin = kNever;
  Time end{};

  void add(Time other_begin, Time other_end) {
    begin = std::min(begin, other_begin);
    end = std::max(end, other_end);
  }
  bool is_empty() const { return begin == kNever; }
  double length_ns() const { return nanoseconds(end - begin); }
};

// A data check compares bytes that a rank received or computed with their known values. This adds the checks
// to the metrics, marks the flows that failed theirs, and returns a finding for each failure.
std::vector<check::Finding> count_data_checks(Result& result, const Scenario& scenario,
                                              const FlowGroup& group,
                                              std::span<FlowResult> group_flow_results) {
  std::vector<check::Finding> findings;
  for (std::size_t i = 0; i < group.traffic.checks.size(); ++i) {
    const auto& [part, bytes, flow_index] = group.traffic.checks[i];
    const workloads::CheckOutcome& outcome = group.outcomes.checks[i];
    const std::uint64_t checked_bytes = outcome.is_done ? bytes : 0;
    const std::uint64_t correct_bytes = checked_bytes - std::min(checked_bytes, outcome.wrong_bytes);
    add_to_metric(result, part.workload, Metric::kBytesVerified, correct_bytes);
    add_to_metric(result, part.workload, Metric::kDataErrors, outcome.wrong_bytes);
    if (outcome.wrong_bytes == 0) continue;

    std::string message;
    if (flow_index) {
      FlowResult& flow = group_flow_results[*flow_index];
      flow.status = "wrong_data";
      message = fmt::format("{} of the {} bytes from rank {} were wrong when their signal reached rank {}",
                            outcome.wrong_bytes, bytes, flow.source, part.rank);
    } else {
      message = fmt::format("{} of the {} bytes of a result of {} are wrong at rank {}", outcome.wrong_bytes,
                            bytes, scenario.workloads[part.workload].name, part.rank);
    }
    findings.push_back({.rule = check::rule::kWrongData, .message = std::move(message), .rank = part.rank});
  }
  return findings;
}

// Removes the group's flows that have no WQE to send, such as the one that closes a broadcast's ring. The
// group's flows are those from `result.flows[first]` on.
void remove_empty_flows(Result& result, const FlowGroup& group, std::size_t first) {
  std::size_t kept_end = first;
  for (std::size_t i = 0; i < group.traffic.flows.size(); ++i) {
    if (group.traffic.flows[i].wqes > 0) std::swap(result.flows[kept_end++], result.flows[first + i]);
  }
  result.flows.resize(kept_end);
}

void set_flow_statistics(Metrics& metrics, const std::vector<const FlowResult*>& flows) {
  // These counters are 0 and not unset if there is no such flow.
  metrics.add(Metric::kFlowsCompleted, 0);
  metrics.add(Metric::kFlowsFailed, 0);

  std::vector<Time> completion_times;
  CoveringInterval active;
  double bytes = 0;
  for (const FlowResult* flow : flows) {
    if (!flow->start || !flow->completion_time) continue;
    completion_times.push_back(*flow->completion_time);
    active.add(*flow->start, *flow->start + *flow->completion_time);
    bytes += static_cast<double>(flow->bytes);
  }
  if (completion_times.empty()) return;
  std::ranges::sort(completion_times);
  metrics.set(Metric::kSimTime, nanoseconds(active.end));
  metrics.set(Metric::kFctP50, nanoseconds(sim::percentile<Time>(completion_times, 50)));
  metrics.set(Metric::kFctP99, nanoseconds(sim::percentile<Time>(completion_times, 99)));
  metrics.set(Metric::kFctMax, nanoseconds(completion_times.back()));
  // Bits per nanosecond are gigabits per second.
  if (active.end > active.begin) metrics.set(Metric::kGoodput, 8 * bytes / active.length_ns());
}

void extend_sim_time(Metrics& metrics, Time end) {
  metrics.set(Metric::kSimTime, std::max(nanoseconds(end), metrics[Metric::kSimTime].value_or(0)));
}

// Returns the scenario's definition of the result's workload `index`, which says whether it is scripted,
// repeated or a collective. Returns null if the run has no built-in traffic, and so no such workload. That
// includes `verbatim exec`, whose result lists workloads that did not run, and a command that is not in the
// scenario.
const Workload* find_workload_definition(const Scenario& scenario, const std::vector<FlowGroup>& groups,
                                         std::size_t index) {
  return index < scenario.workloads.size() && !groups.empty() ? &scenario.workloads[index] : nullptr;
}

// Returns when each workload was active, and counts its unfinished ranks. In a scripted workload, such as a
// collective, each rank runs a sequence of dependent steps, which is its "part". Such a workload lasts from
// the start of its first part to the end of its last. Any other workload lasts as long as its flows.
std::vector<CoveringInterval> find_workload_intervals(Result& result, const Scenario& scenario,
                                                      const std::vector<FlowGroup>& groups) {
  std::vector<CoveringInterval> intervals(result.workloads.size());
  for (const FlowGroup& group : groups) {
    for (std::size_t i = 0; i < group.traffic.parts.size(); ++i) {
      const std::uint32_t workload = group.traffic.parts[i].workload;
      const workloads::PartOutcome& outcome = group.outcomes.parts[i];
      if (outcome.has_ended) {
        intervals[workload].add(time_from_ns(outcome.start_ns), time_from_ns(outcome.end_ns));
      } else {
        ++result.workloads[workload].unfinished_ranks;
      }
    }
  }
  for (const FlowResult& flow : result.flows) {
    const Workload* workload = find_workload_definition(scenario, groups, flow.workload);
    const bool has_script = workload != nullptr && workload->script;
    if (flow.start && flow.completion_time && !has_script)
      intervals[flow.workload].add(*flow.start, *flow.start + *flow.completion_time);
  }
  return intervals;
}

}  // namespace

FlowResult& add_planned_flow(Result& result, const FlowGroup& group, std::size_t index) {
  const workloads::Flow& planned = group.traffic.flows[index];
  FlowResult& flow = result.flows.emplace_back();
  flow.workload = group.traffic.workload_of_flow[index];
  flow.source = planned.source;
  // The data of a reduction in the switches goes to those switches, so its flow has no destination rank.
  if (planned.path != workloads::Path::kSwitch) flow.destination = planned.destination;
  flow.bytes = planned.bytes;
  flow.priority = planned.priority;
  return flow;
}

void complete_with_rank_times(FlowResult& flow, const workloads::FlowOutcome& outcome) {
  flow.status = "ok";
  flow.start = time_from_ns(outcome.start_ns);
  flow.completion_time = time_from_ns(outcome.end_ns - outcome.start_ns);
}

std::vector<check::Finding> count_group_outcomes(Result& result, const Scenario& scenario,
                                                 const FlowGroup& group) {
  const std::size_t first = result.flows.size() - group.traffic.flows.size();
  std::vector<check::Finding> findings =
      count_data_checks(result, scenario, group, std::span(result.flows).subspan(first));
  remove_empty_flows(result, group, first);
  for (const FlowResult& flow : std::span(result.flows).subspan(first)) {
    const Metric counter = flow.status == "ok" ? Metric::kFlowsCompleted : Metric::kFlowsFailed;
    add_to_metric(result, flow.workload, counter, 1);
  }
  return findings;
}

void summarize_flows(Result& result) {
  std::ranges::stable_sort(result.flows, {}, &FlowResult::workload);

  std::vector<const FlowResult*> all_flows;
  all_flows.reserve(result.flows.size());
  std::vector<std::vector<const FlowResult*>> flows_by_workload(result.workloads.size());
  for (const FlowResult& flow : result.flows) {
    all_flows.push_back(&flow);
    flows_by_workload[flow.workload].push_back(&flow);
  }
  for (std::size_t i = 0; i < flows_by_workload.size(); ++i)
    set_flow_statistics(result.workloads[i].metrics, flows_by_workload[i]);
  set_flow_statistics(result.metrics, all_flows);
}

void measure_durations(Result& result, const Scenario& scenario, const std::vector<FlowGroup>& groups) {
  const std::vector<CoveringInterval> intervals = find_workload_intervals(result, scenario, groups);
  CoveringInterval run_interval;
  bool have_all_finished = true;
  std::vector<const Metrics*> collectives;
  for (std::size_t i = 0; i < intervals.size(); ++i) {
    Metrics& metrics = result.workloads[i].metrics;
    const CoveringInterval& interval = intervals[i];
    const bool has_finished = result.workloads[i].unfinished_ranks == 0 && metrics[Metric::kFlowsFailed] == 0;
    if (!has_finished) have_all_finished = false;
    if (!has_finished || interval.is_empty()) continue;
    run_interval.add(interval.begin, interval.end);

    // The duration of a repeated workload is the mean of one repetition.
    const Workload* workload = find_workload_definition(scenario, groups, i);
    const double duration_ns = interval.length_ns() / (workload != nullptr ? workload->repeat : 1);
    metrics.set(Metric::kDuration, duration_ns);
    extend_sim_time(metrics, interval.end);
    if (workload == nullptr || !workload->collective_size || duration_ns == 0) continue;
    const double gigabytes_per_second = workload->collective_size->bytes / duration_ns;
    metrics.set(Metric::kAlgorithmBandwidth, gigabytes_per_second);
    metrics.set(Metric::kBusBandwidth, gigabytes_per_second * workload->collective_size->bus_factor);
    collectives.push_back(&metrics);
  }

  if (run_interval.is_empty()) return;
  extend_sim_time(result.metrics, run_interval.end);
  if (have_all_finished) result.metrics.set(Metric::kDuration, run_interval.length_ns());
  // The run as a whole has a bandwidth only if it has exactly one collective.
  if (collectives.size() != 1) return;
  for (const Metric metric : {Metric::kAlgorithmBandwidth, Metric::kBusBandwidth})
    result.metrics.set(metric, (*collectives[0])[metric].value_or(0));
}

}  // namespace verbatim::study
