// Builds the text summary that the `verbatim` command prints after a run. The HTML report reuses several of
// its tables and sentences.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <vector>

#include "study/input/text/quantity.hpp"
#include "study/report/report.hpp"
#include "study/report/text.hpp"

namespace verbatim::study {
namespace {

constexpr std::size_t kMaxFlowRows = 12;

std::string time_or_dash(const std::optional<Time>& time) { return time ? format_time(*time) : "-"; }

std::string metric_or_dash(const Metrics& metrics, Metric metric) {
  return metrics[metric] ? study::format_metric(metrics[metric], metric_info(metric).unit) : "-";
}

std::string flows_table(const Result& result) {
  if (result.flows.empty()) return "";
  const std::vector<Row> rows = slowest_flows(result);
  std::string text = format_table(rows, "<>>>>><");
  const std::size_t shown_flows = rows.size() - 1;  // The first row is the header.
  if (shown_flows < result.flows.size())
    text += fmt::format("  (the slowest {} of {} flows; --json writes them all)\n", shown_flows,
                        result.flows.size());
  return text;
}

// Shows the main metrics of the whole run, three to a line.
std::string main_metrics_table(const Metrics& metrics) {
  using enum Metric;
  constexpr std::array<std::array<Metric, 3>, 6> kLayout{{{kSimTime, kFlowsCompleted, kDrops},
                                                          {kFctP50, kFlowsFailed, kRetransmits},
                                                          {kFctP99, kBytesVerified, kPfcPauses},
                                                          {kFctMax, kDataErrors, kEcnMarks},
                                                          {kGoodput, kWqes, kCnps},
                                                          {kDataPacketHops, kGpuInstructions, kQueuePeak}}};
  std::vector<Row> rows;
  for (const auto& line : kLayout) {
    Row& row = rows.emplace_back();
    for (const Metric metric : line) {
      const char* column_gap = row.empty() ? "" : "  ";
      row.push_back(fmt::format("{}{}", column_gap, metric_info(metric).name));
      row.push_back(metric_or_dash(metrics, metric));
    }
  }
  return format_table(rows, "<><><>");
}

// A table of each workload's duration and bandwidths. It is left out if all workloads are lists of
// independent flows or commands, since it would then add nothing to the main metrics.
std::string workloads_table(const Report& report) {
  const auto has_own_figures = [](const Workload& workload) {
    return workload.script || workload.collective_size;
  };
  if (std::ranges::none_of(report.scenario.workloads, has_own_figures)) return "";
  // algbw and busbw are the algorithm bandwidth and the bus bandwidth, as in nccl-tests.
  std::vector<Row> rows{{"workload", "duration", "algbw", "busbw"}};
  for (const WorkloadResult& workload : report.result.workloads) {
    Row& row = rows.emplace_back(Row{workload.name});
    for (const Metric metric : {Metric::kDuration, Metric::kAlgorithmBandwidth, Metric::kBusBandwidth})
      row.push_back(metric_or_dash(workload.metrics, metric));
  }
  return format_table(rows, "<>>>");
}

// Shows the hardware counters that increased during the run, summed over all NICs.
std::string nic_counters_table(const HardwareResult& hardware) {
  std::map<std::string, std::uint64_t> increases;
  for (const workloads::NicCounters& nic : hardware.nics) {
    for (const auto& [name, increase] : nic.counters) increases[name] += increase;
  }
  std::vector<Row> rows{{fmt::format("counters of {} NIC(s)", hardware.nics.size()), "rose by"}};
  for (const auto& [name, increase] : increases) {
    if (increase > 0) rows.push_back({name, std::to_string(increase)});
  }
  return rows.size() > 1 ? format_table(rows, "<>") : "";
}

std::string describe_hardware_ranks(const HardwareResult& hardware) {
  std::set<std::string> datapaths;
  for (const HardwareResult::Rank& rank : hardware.ranks) {
    if (!rank.datapath.empty()) datapaths.insert(rank.datapath);
  }
  std::string text = fmt::format("{} ranks on hardware", hardware.ranks.size());
  for (const std::string& datapath : datapaths) text += " (" + datapath + ")";
  return text;
}

const char* expectation_status_text(const ExpectationResult& expectation) {
  if (expectation.is_met) return "ok";
  const bool was_measured = expectation.actual.has_value();
  return was_measured ? "FAILED" : "NOT PASSED";
}

}  // namespace

std::vector<Row> slowest_flows(const Result& result) {
  std::vector<const FlowResult*> flows;
  flows.reserve(result.flows.size());
  for (const FlowResult& flow : result.flows) flows.push_back(&flow);
  if (flows.size() > kMaxFlowRows) {
    std::ranges::stable_sort(flows, std::greater{},
                             [](const FlowResult* flow) { return flow->completion_time.value_or(kNever); });
    flows.resize(kMaxFlowRows);
  }
  std::vector<Row> rows{{"workload", "src", "dst", "size", "start", "completion time", "status"}};
  for (const FlowResult* flow : flows) {
    rows.push_back({result.workloads[flow->workload].name, std::to_string(flow->source),
                    flow->destination ? std::to_string(*flow->destination) : "-",
                    format_size(static_cast<double>(flow->bytes)), time_or_dash(flow->start),
                    time_or_dash(flow->completion_time), std::string(flow->status)});
  }
  return rows;
}

std::vector<Row> expectation_rows(const Result& result) {
  std::vector<Row> rows{{"expectation", "actual", ""}};
  for (const ExpectationResult& expectation : result.expectations) {
    rows.push_back({expectation.text, format_metric(expectation.actual, expectation.unit),
                    expectation_status_text(expectation)});
  }
  return rows;
}

std::string format_metric(const std::optional<double>& value, Unit unit) {
  if (!value) return "not measured";
  switch (unit) {
    case Unit::kBytes: return format_size(*value);
    case Unit::kNanoseconds: return format_time(Time(std::llround(*value * 1e3)));
    case Unit::kGbps: return fmt::format("{:.5g} Gbps", *value);
    case Unit::kGigabytesPerSecond: return fmt::format("{:.4g} GB/s", *value);
    default: return fmt::format("{:.0f}", *value);
  }
}

std::string_view verdict_of(ExitStatus status) {
  if (status == kPass) return "pass";
  return status == kFail ? "fail" : "error";
}

std::string describe_finding(const check::Finding& finding) {
  const char* severity = finding.rule.severity == check::Severity::kError ? "error" : "warning";
  const std::string repeats =
      finding.count > 1 ? fmt::format(" (and {} more like it)", finding.count - 1) : "";
  std::string text = fmt::format("{} [{}] at {}: {}{}\n", severity, finding.rule.name,
                                 format_time(finding.time), finding.message, repeats);
  for (const std::string& line : finding.related) text += "    " + line + "\n";
  return text;
}

std::string describe_verdict(const Result& result) {
  std::string text = fmt::format("verdict: {}", verdict_of(result.status));
  for (std::size_t i = 0; i < result.failure_reasons.size(); ++i)
    text += (i == 0 ? ": " : "; ") + result.failure_reasons[i];
  return text + "\n";
}

std::string describe_run(const Report& report) {
  std::string text = report.result.hardware
                         ? describe_hardware_ranks(*report.result.hardware)
                         : fmt::format("{} hosts on {}, seed {}", report.scenario.cluster.hosts(),
                                       report.scenario.cluster.switches.kind->title, report.scenario.seed);
  for (const WorkloadResult& workload : report.result.workloads) {
    text += workload.run_on == "command" ? fmt::format("; {} is a command", workload.name)
                                         : fmt::format("; {} on {}", workload.name, workload.run_on);
  }
  return text;
}

std::string to_summary(const Report& report) {
  const Result& result = report.result;
  std::string text = fmt::format("{}: {}\n", report.title, describe_run(report));
  for (const std::string& note : result.notes) text += "note: " + note + "\n";
  text += flows_table(result);
  text += main_metrics_table(result.metrics);
  text += workloads_table(report);
  if (result.hardware) text += nic_counters_table(*result.hardware);
  if (!result.expectations.empty()) text += format_table(expectation_rows(result), "<><");
  text += "\n";

  if (result.fabric_statistics) {
    for (const std::string& cause : result.fabric_statistics->causes) text += cause + "\n";
  }
  for (const check::Finding& finding : result.findings) text += describe_finding(finding);
  text += result.irreproducible_because.empty()
              ? fmt::format("digest {:016x}, reproducible\n", result.digest)
              : fmt::format("not reproducible: {}\n", result.irreproducible_because);
  if (result.status != kPass) text += "to repeat: " + report.repeat_command + "\n";
  return text + describe_verdict(result);
}

}  // namespace verbatim::study
