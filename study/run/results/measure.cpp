// What the simulator has seen of the flows.
#include <algorithm>

#include "study/run/results/tally.hpp"
#include "study/run/session.hpp"

namespace verbatim::study {
namespace {

// Kernels take a few microseconds to launch and post. Taking that out lets all modes count from the same
// point: the one at which the earliest flow is exactly on time.
Time origin_of(const std::vector<FlowGroup>& groups, const Monitor& monitor, Time epoch) {
  Time origin = kNever;
  for (const FlowGroup& group : groups) {
    for (std::size_t index = 0; const workloads::Flow& flow : group.traffic.flows) {
      const workloads::FlowOutcome& outcome = group.outcomes.flows[index++];
      if (const QpRecord* record = monitor.find(flow.source, outcome.qp))
        origin = std::min(
            origin, record->first_doorbell - from_rank(flow.scripted ? outcome.began_ns : flow.start_ns));
    }
  }
  for (const QpRecord* record : monitor.records()) {
    const JobLabel* job = monitor.job(record->owner);
    if (job != nullptr && job->command) return epoch;
  }
  return origin == kNever ? epoch : origin;
}

void add_record(Result& result, FlowResult& flow, const QpRecord& record, Time origin) {
  flow.start = record.first_doorbell - origin;
  flow.nic = record.route.source;
  flow.qp = record.qp;
  flow.source_port = record.route.udp_source_port;
  flow.path = record.path;
  if (record.error != nic::Syndrome::kNone) flow.status = name(record.error);
  tally(result, flow.workload, Metric::kWqes, record.wqes);
  tally(result, flow.workload, Metric::kDoorbells, record.doorbells);
  tally(result, flow.workload, Metric::kRetransmits, record.retransmits);
  tally(result, flow.workload, Metric::kCnps, record.cnps);
  tally(result, flow.workload, Metric::kDrops, record.drops);
  tally(result, flow.workload, Metric::kEcnMarks, record.marks);
}

void finish_flow(FlowResult& flow, const QpRecord& record, Time completed) {
  flow.status = "ok";
  flow.completion_time = completed - record.first_doorbell;
}

// A flow ends with the completion of its last write. The signal behind it is for the receiver's sake.
void measure_flow(Result& result, const FlowGroup& group, std::size_t index, const Monitor& monitor,
                  Time origin) {
  const workloads::Flow& planned = group.traffic.flows[index];
  const workloads::FlowOutcome& outcome = group.outcomes.flows[index];
  const QpRecord* record = monitor.find(planned.source, outcome.qp);
  FlowResult& flow = add_planned_flow(result, group, index);
  if (record != nullptr) add_record(result, flow, *record, origin);
  if (!outcome.arrived || (planned.scripted && !outcome.departed)) return;
  if (planned.path != workloads::Path::kNic) {
    time_by_rank(flow, outcome);
  } else if (record != nullptr && record->error == nic::Syndrome::kNone) {
    const auto end = record->last_write_completion || !planned.scripted ? record->last_write_completion
                                                                        : record->last_completion;
    if (end) finish_flow(flow, *record, *end);
  }
}

// Programs flush their QPs when they close, and need not ask for completions, so neither is a failure.
void measure_command(Result& result, std::size_t workload, const QpRecord& record, Time origin) {
  FlowResult& flow = result.flows.emplace_back();
  flow.workload = workload;
  add_record(result, flow, record, origin);
  flow.source = record.rank;
  flow.destination = record.peer_rank;
  flow.bytes = record.bytes;
  flow.priority = record.route.priority;
  if (record.error != nic::Syndrome::kNone && record.error != nic::Syndrome::kFlushed) {
    tally(result, workload, Metric::kFlowsFailed, 1);
  } else if (record.last_completion) {
    finish_flow(flow, record, *record.last_completion);
    tally(result, workload, Metric::kFlowsCompleted, 1);
  }
}

}  // namespace

Time measure(Result& result, const Scenario& scenario, const std::vector<FlowGroup>& groups, Monitor& monitor,
             machine::Cluster& cluster, Time epoch, Time end) {
  const Time origin = origin_of(groups, monitor, epoch);
  for (const FlowGroup& group : groups) {
    for (std::size_t index = 0; index < group.traffic.flows.size(); ++index)
      measure_flow(result, group, index, monitor, origin);
    for (check::Finding& finding : tally_group(result, scenario, group)) monitor.report(std::move(finding));
  }
  for (const QpRecord* record : monitor.records()) {
    const JobLabel* job = monitor.job(record->owner);
    if (job != nullptr && job->command) measure_command(result, *job->command, *record, origin);
  }
  for (const Metric count : {Metric::kWqes, Metric::kDoorbells, Metric::kRetransmits, Metric::kCnps,
                             Metric::kDrops, Metric::kEcnMarks}) {
    result.metrics.add(count, 0);
    for (WorkloadResult& workload : result.workloads) workload.metrics.add(count, 0);
  }
  summarize_flows(result);

  const fabric::Counters counters = cluster.fabric().counters();
  result.metrics.set(Metric::kSimTime, nanoseconds(std::max(end, origin) - origin));
  result.metrics.set(Metric::kGpuInstructions, cluster.gpu_counters().instructions);
  result.metrics.set(Metric::kGpuFences, cluster.gpu_counters().fences);
  result.metrics.set(Metric::kDataPacketHops, counters.data_packet_hops);
  result.metrics.set(Metric::kCellHops, counters.cell_hops);
  result.metrics.set(Metric::kNvlinkHops, cluster.nvlink_hops());
  result.metrics.set(Metric::kDrops, counters.drops);
  result.metrics.set(Metric::kPfcPauses, counters.pfc_pauses);
  result.metrics.set(Metric::kEcnMarks, counters.ecn_marks);
  result.metrics.set(Metric::kQueuePeak, counters.queue_peak_bytes);
  measure_durations(result, scenario, groups);
  return origin;
}

}  // namespace verbatim::study
