#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "study/input/quantity.hpp"
#include "study/report/report.hpp"

namespace verbatim::study {
namespace {

constexpr std::size_t kMostFlowRows = 12;

using Row = std::vector<std::string>;

// `alignment` has a < or > for each column.
std::string table(const std::vector<Row>& rows, std::string_view alignment) {
  std::vector<std::size_t> widths(alignment.size());
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  std::string text = "\n";
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      const std::string padding(widths[column] - row[column].size(), ' ');
      text += "  " + (alignment[column] == '>' ? padding + row[column] : row[column] + padding);
    }
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

std::string show(const std::optional<Time>& time) { return time ? show_time(*time) : "-"; }

std::string flows_table(const Result& result) {
  if (result.flows.empty()) return "";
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
                    show_size(static_cast<double>(flow->bytes)), show(flow->start),
                    show(flow->completion_time), std::string(flow->status)});
  }
  const std::string rest =
      fmt::format("  (the slowest {} of {} flows; --json has all)\n", flows.size(), result.flows.size());
  return table(rows, "<>>>>><") + (flows.size() < result.flows.size() ? rest : "");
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

std::string expectations_table(const Result& result) {
  if (result.expectations.empty()) return "";
  std::vector<Row> rows{{"expectation", "actual", ""}};
  for (const ExpectationResult& expectation : result.expectations) {
    rows.push_back({expectation.text, study::show(expectation.actual, expectation.unit),
                    expectation.holds ? "ok" : "FAILED"});
  }
  return table(rows, "<><");
}

}  // namespace

std::string show(const std::optional<double>& value, Unit unit) {
  if (!value) return "not measured";
  switch (unit) {
    case Unit::kBytes: return show_size(*value);
    case Unit::kNanoseconds: return show_time(Time(std::llround(*value * 1e3)));
    case Unit::kGbps: return fmt::format("{:.5g} Gbps", *value);
    default: return fmt::format("{:.0f}", *value);
  }
}

std::string_view verdict_of(const Result& result) {
  if (result.status == kPass) return "pass";
  return result.status == kFail ? "fail" : "error";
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
  std::string text = fmt::format("verdict: {}", verdict_of(result));
  for (std::size_t at = 0; at < result.reasons.size(); ++at)
    text += (at == 0 ? ": " : "; ") + result.reasons[at];
  return text + "\n";
}

std::string to_summary(const Report& report) {
  const Result& result = report.result;
  std::string text = fmt::format("{}: {} hosts on {}, seed {}", report.title, report.scenario.cluster.hosts(),
                                 info(report.scenario.cluster.switches.kind).title, report.scenario.seed);
  for (const WorkloadResult& workload : result.workloads) {
    text += workload.run_on == "command" ? fmt::format("; {} is a command", workload.name)
                                         : fmt::format("; {} on {}", workload.name, workload.run_on);
  }
  text += "\n";
  for (const std::string& note : result.notes) text += "note: " + note + "\n";
  text += flows_table(result) + metrics_table(result.metrics) + expectations_table(result) + "\n";
  for (const check::Finding& finding : result.findings) text += describe(finding);
  text += result.irreproducible_because.empty()
              ? fmt::format("digest {:016x}, reproducible\n", result.digest)
              : fmt::format("not reproducible: {}\n", result.irreproducible_because);
  if (result.status != kPass) text += "to repeat: " + report.replay + "\n";
  return text + describe_verdict(result);
}

}  // namespace verbatim::study
