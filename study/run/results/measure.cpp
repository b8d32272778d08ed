// A flow of a built-in workload is either plain, which is one put and a signal at a set time, or scripted,
// which carries whatever its sender posts as a step of a longer workload such as a collective. A command is a
// user's own program.
#include "study/run/results/measure.hpp"

#include <algorithm>

#include "study/run/results/flow_metrics.hpp"

namespace verbatim::study {
namespace {

// Copies a QP's record into its flow, and adds its counters to the metrics.
void apply_qp_record(Result& result, FlowResult& flow, const QpRecord& record, Time origin) {
  flow.start = record.first_doorbell - origin;
  flow.nic = record.route.source;
  flow.qp = record.qp_number;
  flow.source_port = record.route.udp_source_port;
  flow.path = record.path;
  if (record.first_error != nic::Syndrome::kNone) flow.status = name(record.first_error);
  add_to_metric(result, flow.workload, Metric::kWqes, record.wqes);
  add_to_metric(result, flow.workload, Metric::kDoorbells, record.doorbells);
  add_to_metric(result, flow.workload, Metric::kRetransmits, record.retransmits);
  add_to_metric(result, flow.workload, Metric::kCnps, record.cnps);
  add_to_metric(result, flow.workload, Metric::kDrops, record.drops);
  add_to_metric(result, flow.workload, Metric::kEcnMarks, record.ecn_marks);
}

void mark_flow_completed(FlowResult& flow, const QpRecord& record, Time end) {
  flow.status = "ok";
  flow.completion_time = end - record.first_doorbell;
}

void measure_built_in_flow(Result& result, const FlowGroup& group, std::size_t index,
                           const RunMonitor& monitor, Time origin) {
  const workloads::Flow& planned = group.traffic.flows[index];
  const workloads::FlowOutcome& outcome = group.outcomes.flows[index];
  const QpRecord* record = monitor.find_by_rank(planned.source, outcome.qp);
  FlowResult& flow = add_planned_flow(result, group, index);
  if (record != nullptr) apply_qp_record(result, flow, *record, origin);
  if (!outcome.has_arrived || (planned.is_scripted && !outcome.has_completed)) return;
  // A flow over NVLink, or a reduction in the switches, is timed by its rank and not by the NIC's CQEs.
  if (planned.path != workloads::Path::kNic) {
    complete_with_rank_times(flow, outcome);
    return;
  }
  if (record == nullptr || record->first_error != nic::Syndrome::kNone) return;

  // A flow ends when its last write completes. The signal that follows only notifies the receiver, so it does
  // not count, unless a scripted flow has no write at all.
  std::optional<Time> end = record->last_write_completion;
  if (!end && planned.is_scripted) end = record->last_completion;
  if (end) mark_flow_completed(flow, *record, *end);
}

// Programs move their QPs to the error state when they shut down, and need not request completions. So
// neither a flushed WQE nor a missing completion counts as a failed flow.
void measure_command_flow(Result& result, std::size_t workload, const QpRecord& record, Time origin) {
  FlowResult& flow = result.flows.emplace_back();
  flow.workload = workload;
  apply_qp_record(result, flow, record, origin);
  flow.source = record.rank;
  flow.destination = record.peer_rank;
  flow.bytes = record.bytes;
  flow.priority = record.route.priority;
  if (record.first_error != nic::Syndrome::kNone && record.first_error != nic::Syndrome::kFlushed) {
    add_to_metric(result, workload, Metric::kFlowsFailed, 1);
  } else if (record.last_completion) {
    mark_flow_completed(flow, record, *record.last_completion);
    add_to_metric(result, workload, Metric::kFlowsCompleted, 1);
  }
}

}  // namespace

// A kernel needs a few microseconds to launch and post, which a `model` rank does not. To make their results
// comparable, time 0 is chosen so that the least delayed flow starts exactly at the time that its workload
// gave it. Commands have no such times, so a run in which a command sends counts from `setup_end`.
Time find_time_origin(const std::vector<FlowGroup>& groups, const RunMonitor& monitor, Time setup_end) {
  for (const QpRecord* record : monitor.sorted_records()) {
    if (monitor.jobs().command_workload(record->job)) return setup_end;
  }
  Time origin = kNever;
  for (const FlowGroup& group : groups) {
    for (std::size_t i = 0; i < group.traffic.flows.size(); ++i) {
      const workloads::Flow& flow = group.traffic.flows[i];
      const workloads::FlowOutcome& outcome = group.outcomes.flows[i];
      const QpRecord* record = monitor.find_by_rank(flow.source, outcome.qp);
      if (record == nullptr) continue;
      const Time planned_start = time_from_ns(flow.is_scripted ? outcome.start_ns : flow.start_ns);
      origin = std::min(origin, record->first_doorbell - planned_start);
    }
  }
  return origin == kNever ? setup_end : origin;
}

void measure_simulated_flows(Result& result, const Scenario& scenario, const std::vector<FlowGroup>& groups,
                             const RunMonitor& monitor, Time origin, FindingLog& findings) {
  for (const FlowGroup& group : groups) {
    for (std::size_t i = 0; i < group.traffic.flows.size(); ++i)
      measure_built_in_flow(result, group, i, monitor, origin);
    for (check::Finding& finding : count_group_outcomes(result, scenario, group))
      findings.report(std::move(finding));
  }
  for (const QpRecord* record : monitor.sorted_records()) {
    if (const std::optional<std::size_t> workload = monitor.jobs().command_workload(record->job))
      measure_command_flow(result, *workload, *record, origin);
  }
  // The simulator always measures these counters, so they are 0 and not unset if no QP added to them.
  for (const Metric counter : {Metric::kWqes, Metric::kDoorbells, Metric::kRetransmits, Metric::kCnps,
                               Metric::kDrops, Metric::kEcnMarks}) {
    result.metrics.add(counter, 0);
    for (WorkloadResult& workload : result.workloads) workload.metrics.add(counter, 0);
  }
  summarize_flows(result);
}

void measure_cluster(Result& result, machine::Cluster& cluster, Time simulated_time) {
  const fabric::Counters counters = cluster.fabric().counters();
  result.metrics.set(Metric::kSimTime, nanoseconds(simulated_time));
  result.metrics.set(Metric::kGpuInstructions, cluster.gpu_counters().instructions);
  result.metrics.set(Metric::kGpuFences, cluster.gpu_counters().fences);
  result.metrics.set(Metric::kDataPacketHops, counters.data_packet_hops);
  result.metrics.set(Metric::kCellHops, counters.cell_hops);
  result.metrics.set(Metric::kNvlinkHops, cluster.nvlink_hops());
  result.metrics.set(Metric::kDrops, counters.drops);
  result.metrics.set(Metric::kPfcPauses, counters.pfc_pauses);
  result.metrics.set(Metric::kEcnMarks, counters.ecn_marks);
  result.metrics.set(Metric::kQueuePeak, counters.queue_peak_bytes);
}

}  // namespace verbatim::study
