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

constexpr std::size_t kMostFlowRows = 12;

std::string time_or_dash(const std::optional<Time>& time) { return time ? show_time(*time) : "-"; }

std::string flows_table(const Result& result) {
  if (result.flows.empty()) return "";
  const std::vector<Row> rows = slowest_flows(result);
  const std::string rest =
      fmt::format("  (the slowest {} of {} flows; --json has all)\n", rows.size() - 1, result.flows.size());
  return table(rows, "<>>>>><") + (rows.size() <= result.flows.size() ? rest : "");
}

std::string metrics_table(const Metrics& metrics) {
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
      row.push_back(fmt::format("{}{}", row.empty() ? "" : "  ", info(metric).name));
      row.push_back(metrics[metric] ? study::show(metrics[metric], info(metric).unit) : "-");
    }
  }
  return table(rows, "<><><>");
}

// Only where it adds to the run's own figures.
std::string workloads_table(const Report& report) {
  const auto& planned = report.scenario.workloads;
  if (std::ranges::none_of(planned, [](const Workload& each) { return each.script || each.bandwidth; }))
    return "";
  std::vector<Row> rows{{"workload", "duration", "algbw", "busbw"}};
  for (const WorkloadResult& workload : report.result.workloads) {
    Row& row = rows.emplace_back(Row{workload.name});
    for (const Metric metric : {Metric::kDuration, Metric::kAlgorithmBandwidth, Metric::kBusBandwidth})
      row.push_back(workload.metrics[metric] ? study::show(workload.metrics[metric], info(metric).unit)
                                             : "-");
  }
  return table(rows, "<>>>");
}

// Summed over the NICs.
std::string counters_table(const HardwareResult& hardware) {
  std::map<std::string, std::uint64_t> sums;
  for (const workloads::NicCounters& nic : hardware.nics) {
    for (const auto& [name, rise] : nic.counters) sums[name] += rise;
  }
  std::vector<Row> rows{{fmt::format("counters of {} NIC(s)", hardware.nics.size()), "rose by"}};
  for (const auto& [name, rise] : sums) {
    if (rise > 0) rows.push_back({name, std::to_string(rise)});
  }
  return rows.size() > 1 ? table(rows, "<>") : "";
}

std::string describe_hardware(const HardwareResult& hardware) {
  std::set<std::string> ways;
  for (const HardwareResult::Rank& rank : hardware.ranks) ways.insert(rank.way);
  std::string text = fmt::format("{} ranks on hardware", hardware.ranks.size());
  for (const std::string& way : ways) text += way.empty() ? "" : " (" + way + ")";
  return text;
}

}  // namespace

std::vector<Row> slowest_flows(const Result& result) {
  std::vector<const FlowResult*> flows;
  flows.reserve(result.flows.size());
  for (const FlowResult& flow : result.flows) flows.push_back(&flow);
  if (flows.size() > kMostFlowRows) {
    std::ranges::stable_sort(flows, std::greater{},
                             [](const FlowResult* flow) { return flow->completion_time.value_or(kNever); });
    flows.resize(kMostFlowRows);
  }
  std::vector<Row> rows{{"workload", "src", "dst", "size", "start", "completion time", "status"}};
  for (const FlowResult* flow : flows) {
    rows.push_back({result.workloads[flow->workload].name, std::to_string(flow->source),
                    flow->destination ? std::to_string(*flow->destination) : "-",
                    show_size(static_cast<double>(flow->bytes)), time_or_dash(flow->start),
                    time_or_dash(flow->completion_time), std::string(flow->status)});
  }
  return rows;
}

std::vector<Row> expectation_rows(const Result& result) {
  std::vector<Row> rows{{"expectation", "actual", ""}};
  for (const ExpectationResult& expectation : result.expectations) {
    rows.push_back({expectation.text, show(expectation.actual, expectation.unit),
                    expectation.holds    ? "ok"
                    : expectation.actual ? "FAILED"
                                         : "NOT PASSED"});
  }
  return rows;
}

std::string show(const std::optional<double>& value, Unit unit) {
  if (!value) return "not measured";
  switch (unit) {
    case Unit::kBytes: return show_size(*value);
    case Unit::kNanoseconds: return show_time(Time(std::llround(*value * 1e3)));
    case Unit::kGbps: return fmt::format("{:.5g} Gbps", *value);
    case Unit::kGigabytesPerSecond: return fmt::format("{:.4g} GB/s", *value);
    default: return fmt::format("{:.0f}", *value);
  }
}

std::string_view verdict_of(ExitStatus status) {
  if (status == kPass) return "pass";
  return status == kFail ? "fail" : "error";
}

std::string describe(const check::Finding& finding) {
  std::string text = fmt::format(
      "{} [{}] at {}: {}{}\n", finding.rule.severity == check::Severity::kError ? "error" : "warning",
      finding.rule.name, show_time(finding.time), finding.message,
      finding.count > 1 ? fmt::format(" (and {} more like it)", finding.count - 1) : "");
  for (const std::string& line : finding.related) text += "    " + line + "\n";
  return text;
}

std::string describe_verdict(const Result& result) {
  std::string text = fmt::format("verdict: {}", verdict_of(result.status));
  for (std::size_t at = 0; at < result.reasons.size(); ++at)
    text += (at == 0 ? ": " : "; ") + result.reasons[at];
  return text + "\n";
}

std::string describe_run(const Report& report) {
  std::string text =
      report.result.hardware
          ? describe_hardware(*report.result.hardware)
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
  text += flows_table(result) + metrics_table(result.metrics) + workloads_table(report) +
          (result.hardware ? counters_table(*result.hardware) : "") +
          (result.expectations.empty() ? "" : table(expectation_rows(result), "<><")) + "\n";
  for (const std::string& cause : result.view ? result.view->causes : Row()) text += cause + "\n";
  for (const check::Finding& finding : result.findings) text += describe(finding);
  text += result.irreproducible_because.empty()
              ? fmt::format("digest {:016x}, reproducible\n", result.digest)
              : fmt::format("not reproducible: {}\n", result.irreproducible_because);
  if (result.status != kPass) text += "to repeat: " + report.replay + "\n";
  return text + describe_verdict(result);
}

}  // namespace verbatim::study
