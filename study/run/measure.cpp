#include <fmt/core.h>

#include <algorithm>

#include "emu/sim/statistics.hpp"
#include "study/run/session.hpp"

namespace verbatim::study {
namespace {

// Kernels take a few microseconds to launch and post. Taking that out lets all modes count from the same
// point: the one at which the earliest flow is exactly on time.
Time origin_of(const std::vector<FlowGroup>& groups, const Monitor& monitor, Time epoch) {
  Time origin = kNever;
  for (const FlowGroup& group : groups) {
    for (std::size_t index = 0; index < group.outcomes.size(); ++index) {
      const workloads::Flow& flow = group.flows[index];
      if (const QpRecord* record = monitor.find(flow.source, group.outcomes[index].qp)) {
        origin = std::min(origin, record->first_doorbell - static_cast<std::int64_t>(flow.start_ns) * 1ns);
      }
    }
  }
  for (const QpRecord* record : monitor.records()) {
    const JobLabel* job = monitor.job(record->owner);
    if (job != nullptr && job->command) return epoch;
  }
  return origin == kNever ? epoch : origin;
}

// Each figure goes to the run's metrics, and to those of one workload.
class Tally {
 public:
  Tally(Result& result, Time origin) : result_(result), origin_(origin) {}

  template <class T>
  void add(std::size_t workload, Metric metric, T value) {
    result_.metrics.add(metric, value);
    result_.workloads[workload].metrics.add(metric, value);
  }

  FlowResult& add_flow(std::size_t workload, const QpRecord* record) {
    FlowResult& flow = result_.flows.emplace_back();
    flow.workload = workload;
    if (record == nullptr) return flow;
    flow.start = record->first_doorbell - origin_;
    flow.qp = record->qp;
    flow.source_port = record->route.udp_source_port;
    flow.path = record->path;
    if (record->error != nic::Syndrome::kNone) flow.status = name(record->error);
    add(workload, Metric::kWqes, record->wqes);
    add(workload, Metric::kDoorbells, record->doorbells);
    add(workload, Metric::kRetransmits, record->retransmits);
    add(workload, Metric::kCnps, record->cnps);
    add(workload, Metric::kDrops, record->drops);
    add(workload, Metric::kEcnMarks, record->marks);
    return flow;
  }

  void finish_flow(FlowResult& flow, Time completed) {
    flow.status = "ok";
    flow.completion_time = completed - origin_ - flow.start.value_or(Time{});
  }

 private:
  Result& result_;
  Time origin_;
};

// A flow ends with the completion of its last write. The signal behind it is for the receiver's sake.
void measure_built_in(Tally& tally, const FlowGroup& group, std::size_t index, Monitor& monitor) {
  const workloads::Flow& planned = group.flows[index];
  const workloads::Outcome outcome =
      index < group.outcomes.size() ? group.outcomes[index] : workloads::Outcome{};
  const std::size_t workload = group.workloads[index];
  const QpRecord* record = monitor.find(planned.source, outcome.qp);
  FlowResult& flow = tally.add_flow(workload, record);
  flow.source = planned.source;
  flow.destination = planned.destination;
  flow.bytes = planned.bytes;
  flow.priority = planned.priority;
  if (record != nullptr && record->error == nic::Syndrome::kNone && record->last_write_completion &&
      outcome.arrived != 0) {
    tally.finish_flow(flow, *record->last_write_completion);
  }
  if (group.run_on != RunOn::kModel) {
    const std::uint64_t checked = outcome.arrived != 0 ? planned.bytes : 0;
    tally.add(workload, Metric::kBytesVerified, checked - std::min(checked, outcome.wrong_bytes));
    tally.add(workload, Metric::kDataErrors, outcome.wrong_bytes);
  }
  if (outcome.wrong_bytes > 0) {
    flow.status = "wrong_data";
    monitor.report({.rule = check::rule::kWrongData,
                    .message = fmt::format(
                        "{} of the {} bytes from rank {} were wrong when their signal reached rank {}",
                        outcome.wrong_bytes, planned.bytes, planned.source, planned.destination),
                    .rank = planned.destination});
  }
  tally.add(workload, flow.status == "ok" ? Metric::kFlowsCompleted : Metric::kFlowsFailed, 1);
}

// Programs flush their QPs when they close, and need not ask for completions, so neither is a failure.
void measure_command(Tally& tally, std::size_t workload, const QpRecord& record) {
  FlowResult& flow = tally.add_flow(workload, &record);
  flow.source = record.rank;
  flow.destination = record.peer_rank;
  flow.bytes = record.bytes;
  flow.priority = record.route.priority;
  if (record.error != nic::Syndrome::kNone && record.error != nic::Syndrome::kFlushed) {
    tally.add(workload, Metric::kFlowsFailed, 1);
  } else if (record.last_completion) {
    tally.finish_flow(flow, *record.last_completion);
    tally.add(workload, Metric::kFlowsCompleted, 1);
  }
}

void summarize(Metrics& metrics, const std::vector<const FlowResult*>& flows) {
  for (const Metric count : {Metric::kFlowsCompleted, Metric::kFlowsFailed, Metric::kWqes, Metric::kDoorbells,
                             Metric::kRetransmits, Metric::kCnps, Metric::kDrops, Metric::kEcnMarks}) {
    metrics.add(count, 0);
  }
  std::vector<Time> times;
  Time first = kNever;
  Time last{};
  double bytes = 0;
  for (const FlowResult* flow : flows) {
    if (!flow->start || !flow->completion_time) continue;
    times.push_back(*flow->completion_time);
    first = std::min(first, *flow->start);
    last = std::max(last, *flow->start + *flow->completion_time);
    bytes += static_cast<double>(flow->bytes);
  }
  if (times.empty()) return;
  std::ranges::sort(times);
  metrics.set(Metric::kSimTime, nanoseconds(last));
  metrics.set(Metric::kFctP50, nanoseconds(sim::percentile<Time>(times, 50)));
  metrics.set(Metric::kFctP99, nanoseconds(sim::percentile<Time>(times, 99)));
  metrics.set(Metric::kFctMax, nanoseconds(times.back()));
  if (last > first) metrics.set(Metric::kGoodput, 8 * bytes / nanoseconds(last - first));
}

}  // namespace

Time measure(Result& result, const std::vector<FlowGroup>& groups, Monitor& monitor,
             machine::Cluster& cluster, Time epoch, Time end) {
  const Time origin = origin_of(groups, monitor, epoch);
  Tally tally(result, origin);
  for (const FlowGroup& group : groups) {
    for (std::size_t index = 0; index < group.flows.size(); ++index)
      measure_built_in(tally, group, index, monitor);
  }
  for (const QpRecord* record : monitor.records()) {
    const JobLabel* job = monitor.job(record->owner);
    if (job != nullptr && job->command) measure_command(tally, *job->command, *record);
  }
  std::ranges::stable_sort(result.flows, {}, &FlowResult::workload);

  std::vector<const FlowResult*> all;
  all.reserve(result.flows.size());
  std::vector<std::vector<const FlowResult*>> by_workload(result.workloads.size());
  for (const FlowResult& flow : result.flows) all.push_back(by_workload[flow.workload].emplace_back(&flow));
  for (std::size_t index = 0; index < by_workload.size(); ++index)
    summarize(result.workloads[index].metrics, by_workload[index]);
  summarize(result.metrics, all);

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
  return origin;
}

}  // namespace verbatim::study
