#include "study/hardware/measure.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "emu/nic/queues/completion.hpp"
#include "study/run/results/tally.hpp"

namespace verbatim::study {
namespace {

using workloads::NicCounters;
using workloads::RankReport;

// No two ranks write the same field.
void merge_outcomes(const workloads::Job& job, const RankReport& report) {
  const std::span words(reinterpret_cast<std::uint64_t*>(job.outcome_bytes().data()),
                        job.outcome_bytes().size() / sizeof(std::uint64_t));
  for (const auto& [index, word] : report.outcome_words) {
    if (index >= words.size()) throw CannotRun("a rank reports on flows that the scenario does not have");
    words[index] |= word;
  }
}

void measure_flow(Result& result, const FlowGroup& group, std::size_t index) {
  const workloads::FlowOutcome& outcome = group.outcomes.flows[index];
  FlowResult& flow = add_planned_flow(result, group, index);
  flow.qp = outcome.qp;
  if (outcome.syndrome != 0) {
    flow.start = from_rank(outcome.began_ns);
    flow.status = name(static_cast<nic::Syndrome>(outcome.syndrome));
  } else if (outcome.arrived && outcome.ended_ns != 0) {
    time_by_rank(flow, outcome);
  }
}

void add_rank(Result& result, const Scenario& scenario, const workloads::Slot& slot,
              const RankReport& report) {
  result.hardware->ranks.push_back({slot.rank, report.host, report.way});
  std::vector<NicCounters>& nics = result.hardware->nics;
  for (const NicCounters& nic : report.nics) {
    const auto is_same = [&](const NicCounters& known) {
      return std::tie(known.host, known.device, known.guid) == std::tie(nic.host, nic.device, nic.guid);
    };
    if (std::ranges::none_of(nics, is_same)) nics.push_back(nic);
  }
  for (std::size_t at = 0; at < std::min(report.statuses.size(), slot.errands.size()); ++at) {
    const std::uint32_t workload = slot.errands[at].workload;
    if (report.statuses[at] < 0) ++result.workloads[workload].unfinished_ranks;
    if (report.statuses[at] <= 0) continue;
    result.findings.push_back(
        {.rule = check::rule::kRankFailed,
         .message = fmt::format("rank {} ({}) on {} {}", slot.rank, scenario.workloads[workload].name,
                                report.host, describe_end(report.statuses[at])),
         .rank = slot.rank});
  }
}

// Only mlx5's RoCE counters mean what a metric does. Those of retransmission count events, not packets.
void add_counters(Result& result) {
  const std::vector<NicCounters>& nics = result.hardware->nics;
  for (const auto& [metric, counter] : {std::pair(Metric::kCnps, "rp_cnp_handled"),
                                        std::pair(Metric::kEcnMarks, "np_ecn_marked_roce_packets")}) {
    if (std::ranges::any_of(
            nics, [name = counter](const NicCounters& nic) { return !nic.counters.contains(name); }))
      continue;
    for (const NicCounters& nic : nics) result.metrics.add(metric, nic.counters.at(counter));
  }
}

// Nobody sees a command's flows, so figures of the whole run would leave them out.
void forget_commands(Result& result) {
  for (WorkloadResult& workload : result.workloads) {
    if (workload.run_on != "command") continue;
    workload.metrics = {};
    Metrics kept;
    for (const Metric metric : {Metric::kBytesVerified, Metric::kDataErrors}) {
      if (result.metrics[metric]) kept.set(metric, *result.metrics[metric]);
    }
    result.metrics = kept;
  }
}

}  // namespace

void measure_hardware(Result& result, const Scenario& scenario, const FlowGroup& group,
                      const workloads::Job& job, const std::vector<workloads::Slot>& slots,
                      const std::vector<RankReport>& reports) {
  result.hardware.emplace();
  for (std::size_t at = 0; at < reports.size(); ++at) {
    merge_outcomes(job, reports[at]);
    add_rank(result, scenario, slots[at], reports[at]);
  }
  for (std::size_t index = 0; index < group.traffic.flows.size(); ++index) measure_flow(result, group, index);
  std::ranges::move(tally_group(result, scenario, group), std::back_inserter(result.findings));
  summarize_flows(result);
  measure_durations(result, scenario, {group});
  forget_commands(result);
  add_counters(result);
}

}  // namespace verbatim::study
