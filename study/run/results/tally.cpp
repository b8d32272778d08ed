#include "study/run/results/tally.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "emu/sim/statistics.hpp"

namespace verbatim::study {
namespace {

// `flows` are the group's.
std::vector<check::Finding> tally_checks(Result& result, const Scenario& scenario, const FlowGroup& group,
                                         std::span<FlowResult> flows) {
  std::vector<check::Finding> findings;
  for (std::size_t index = 0; index < group.traffic.checks.size(); ++index) {
    const auto& [part, bytes, flow] = group.traffic.checks[index];
    const workloads::CheckOutcome& outcome = group.outcomes.checks[index];
    const std::uint64_t checked = outcome.done ? bytes : 0;
    tally(result, part.workload, Metric::kBytesVerified, checked - std::min(checked, outcome.wrong_bytes));
    tally(result, part.workload, Metric::kDataErrors, outcome.wrong_bytes);
    if (outcome.wrong_bytes == 0) continue;
    if (flow) flows[*flow].status = "wrong_data";
    findings.push_back(
        {.rule = check::rule::kWrongData,
         .message =
             flow
                 ? fmt::format("{} of the {} bytes from rank {} were wrong when their signal reached rank {}",
                               outcome.wrong_bytes, bytes, flows[*flow].source, part.rank)
                 : fmt::format("{} of the {} bytes of a result of {} are wrong at rank {}",
                               outcome.wrong_bytes, bytes, scenario.workloads[part.workload].name, part.rank),
         .rank = part.rank});
  }
  return findings;
}

struct Span {
  Time first = kNever;
  Time last{};
  void cover(Time begin, Time end) {
    first = std::min(first, begin);
    last = std::max(last, end);
  }
};

void summarize(Metrics& metrics, const std::vector<const FlowResult*>& flows) {
  metrics.add(Metric::kFlowsCompleted, 0);
  metrics.add(Metric::kFlowsFailed, 0);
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

FlowResult& add_planned_flow(Result& result, const FlowGroup& group, std::size_t index) {
  const workloads::Flow& planned = group.traffic.flows[index];
  FlowResult& flow = result.flows.emplace_back();
  flow.workload = group.traffic.workloads[index];
  flow.source = planned.source;
  if (planned.path != workloads::Path::kSwitch) flow.destination = planned.destination;
  flow.bytes = planned.bytes;
  flow.priority = planned.priority;
  return flow;
}

void time_by_rank(FlowResult& flow, const workloads::FlowOutcome& outcome) {
  flow.status = "ok";
  flow.start = from_rank(outcome.began_ns);
  flow.completion_time = from_rank(outcome.ended_ns - outcome.began_ns);
}

std::vector<check::Finding> tally_group(Result& result, const Scenario& scenario, const FlowGroup& group) {
  const std::size_t first = result.flows.size() - group.traffic.flows.size();
  std::vector<check::Finding> findings =
      tally_checks(result, scenario, group, std::span(result.flows).subspan(first));
  // A ring's last link may be unused, as in a broadcast.
  std::size_t kept = first;
  for (std::size_t index = 0; index < group.traffic.flows.size(); ++index) {
    if (group.traffic.flows[index].wqes == 0) continue;
    FlowResult& flow = result.flows[first + index];
    tally(result, flow.workload, flow.status == "ok" ? Metric::kFlowsCompleted : Metric::kFlowsFailed, 1);
    std::swap(result.flows[kept++], flow);
  }
  result.flows.resize(kept);
  return findings;
}

void summarize_flows(Result& result) {
  std::ranges::stable_sort(result.flows, {}, &FlowResult::workload);

  std::vector<const FlowResult*> all;
  all.reserve(result.flows.size());
  std::vector<std::vector<const FlowResult*>> by_workload(result.workloads.size());
  for (const FlowResult& flow : result.flows) all.push_back(by_workload[flow.workload].emplace_back(&flow));
  for (std::size_t index = 0; index < by_workload.size(); ++index)
    summarize(result.workloads[index].metrics, by_workload[index]);
  summarize(result.metrics, all);
}

// From the first rank's beginning to the last one's end, or over the flows of a workload that is nothing
// more.
void measure_durations(Result& result, const Scenario& scenario, const std::vector<FlowGroup>& groups) {
  std::vector<Span> spans(result.workloads.size());
  for (const FlowGroup& group : groups) {
    for (std::size_t index = 0; const workloads::Part& part : group.traffic.parts) {
      const workloads::PartOutcome& outcome = group.outcomes.parts[index++];
      result.workloads[part.workload].unfinished_ranks += outcome.ended ? 0 : 1;
      if (outcome.ended) spans[part.workload].cover(from_rank(outcome.began_ns), from_rank(outcome.ended_ns));
    }
  }
  const auto planned = [&](std::size_t index) {
    return index < scenario.workloads.size() && !groups.empty() ? &scenario.workloads[index] : nullptr;
  };
  for (const FlowResult& flow : result.flows) {
    if (flow.start && flow.completion_time &&
        (planned(flow.workload) == nullptr || !planned(flow.workload)->script))
      spans[flow.workload].cover(*flow.start, *flow.start + *flow.completion_time);
  }
  Span whole;
  bool all_ended = true;
  std::vector<const Metrics*> collectives;
  for (std::size_t index = 0; index < spans.size(); ++index) {
    Metrics& metrics = result.workloads[index].metrics;
    const auto [first, last] = spans[index];
    const bool ended = result.workloads[index].unfinished_ranks == 0 && metrics[Metric::kFlowsFailed] == 0;
    all_ended = all_ended && ended;
    if (first == kNever || !ended) continue;
    whole.cover(first, last);
    const Workload* workload = planned(index);
    const double duration_ns = nanoseconds(last - first) / (workload != nullptr ? workload->repeat : 1);
    metrics.set(Metric::kDuration, duration_ns);
    metrics.set(Metric::kSimTime, std::max(nanoseconds(last), metrics[Metric::kSimTime].value_or(0)));
    if (workload == nullptr || !workload->bandwidth || duration_ns == 0) continue;
    metrics.set(Metric::kAlgorithmBandwidth, workload->bandwidth->bytes / duration_ns);
    metrics.set(Metric::kBusBandwidth,
                workload->bandwidth->bytes / duration_ns * workload->bandwidth->bus_factor);
    collectives.push_back(&metrics);
  }
  if (whole.first == kNever) return;
  result.metrics.set(Metric::kSimTime,
                     std::max(nanoseconds(whole.last), result.metrics[Metric::kSimTime].value_or(0)));
  if (all_ended) result.metrics.set(Metric::kDuration, nanoseconds(whole.last - whole.first));
  for (const Metric metric : {Metric::kAlgorithmBandwidth, Metric::kBusBandwidth}) {
    if (collectives.size() == 1) result.metrics.set(metric, (*collectives[0])[metric].value_or(0));
  }
}

}  // namespace verbatim::study
