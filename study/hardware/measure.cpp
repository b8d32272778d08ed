#include "study/hardware/measure.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "emu/nic/queues/completion.hpp"
#include "study/run/results/flow_metrics.hpp"

namespace verbatim::study {
namespace {

using workloads::NicCounters;
using workloads::RankReport;

// The job file holds the outcome of each flow. Each rank had its own copy of it, and reports the words that
// are not 0. No two ranks write the same field, so OR merges the copies into `job`.
void merge_outcomes(const workloads::JobFile& job, const RankReport& report) {
  const std::span words(reinterpret_cast<std::uint64_t*>(job.outcome_bytes().data()),
                        job.outcome_bytes().size() / sizeof(std::uint64_t));
  for (const auto& [index, value] : report.outcome_words) {
    if (index >= words.size())
      throw CannotRun("a rank's report refers to flows that the scenario does not have");
    words[index] |= value;
  }
}

// Adds flow number `index` of the built-in workloads to the result, with the outcome that its ranks reported.
void add_reported_flow(Result& result, const FlowGroup& group, std::size_t index) {
  const workloads::FlowOutcome& outcome = group.outcomes.flows[index];
  FlowResult& flow = add_planned_flow(result, group, index);
  flow.qp = outcome.qp;
  if (outcome.syndrome != 0) {
    flow.start = time_from_ns(outcome.start_ns);
    flow.status = name(static_cast<nic::Syndrome>(outcome.syndrome));
  } else if (outcome.has_arrived && outcome.end_ns != 0) {
    complete_with_rank_times(flow, outcome);
  }
}

void add_rank_report(Result& result, const Scenario& scenario, const workloads::Slot& slot,
                     const RankReport& report) {
  result.hardware->ranks.push_back({slot.rank, report.host, report.transport_summary});
  std::vector<NicCounters>& nics = result.hardware->nics;
  // Ranks on one host report the same NICs.
  for (const NicCounters& nic : report.nics) {
    const auto is_same = [&](const NicCounters& known) {
      return std::tie(known.host, known.device, known.guid) == std::tie(nic.host, nic.device, nic.guid);
    };
    if (std::ranges::none_of(nics, is_same)) nics.push_back(nic);
  }
  for (std::size_t i = 0; i < std::min(report.command_statuses.size(), slot.commands.size()); ++i) {
    const std::uint32_t workload = slot.commands[i].workload;
    const int status = report.command_statuses[i];
    if (status == workloads::kStillRunning) ++result.workloads[workload].unfinished_ranks;
    if (status <= 0) continue;  // the command succeeded, or is still running
    result.findings.push_back(
        {.rule = check::rule::kRankFailed,
         .message = fmt::format("rank {} ({}) on {} {}", slot.rank, scenario.workloads[workload].name,
                                report.host, describe_wait_status(status)),
         .rank = slot.rank});
  }
}

// Sets the metric to the sum of a counter, provided that every NIC has that counter.
void add_counter_metric(Result& result, Metric metric, const std::string& counter) {
  const std::vector<NicCounters>& nics = result.hardware->nics;
  const auto has_counter = [&](const NicCounters& nic) { return nic.counters.contains(counter); };
  if (!std::ranges::all_of(nics, has_counter)) return;
  for (const NicCounters& nic : nics) result.metrics.add(metric, nic.counters.at(counter));
}

// On hardware, the flows of a user's command cannot be observed. Metrics of the whole run would silently
// leave them out, so only the results of the payload checks are kept.
void drop_incomplete_metrics(Result& result) {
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
                      const workloads::JobFile& job, const std::vector<workloads::Slot>& slots,
                      const std::vector<RankReport>& reports) {
  result.hardware.emplace();
  for (std::size_t slot = 0; slot < reports.size(); ++slot) {
    merge_outcomes(job, reports[slot]);
    add_rank_report(result, scenario, slots[slot], reports[slot]);
  }
  for (std::size_t index = 0; index < group.traffic.flows.size(); ++index)
    add_reported_flow(result, group, index);
  // Besides counting outcomes, this removes the flows that had nothing to send from the result.
  std::ranges::move(count_group_outcomes(result, scenario, group), std::back_inserter(result.findings));
  summarize_flows(result);
  measure_durations(result, scenario, {group});
  drop_incomplete_metrics(result);
  // Of mlx5's RoCE counters, only these two mean the same as one of Verbatim's metrics. For example, its
  // retransmission counters count events, whereas the metric counts packets.
  add_counter_metric(result, Metric::kCnps, "rp_cnp_handled");
  add_counter_metric(result, Metric::kEcnMarks, "np_ecn_marked_roce_packets");
}

}  // namespace verbatim::study
