#include "study/sweep/stored_run.hpp"

#include <fmt/core.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <random>

#include "study/output/output_file.hpp"

namespace verbatim::study {
namespace {

// `prefix` is empty for the metrics of the whole run, and "NAME." for those of a workload.
void add_metric_columns(RunSummary& summary, const std::string& prefix, const Metrics& metrics) {
  for (std::size_t index = 0; index < kMetrics.size(); ++index) {
    const MetricInfo& metric = kMetrics.at(index);
    if (metric.per_workload || prefix.empty())
      summary.columns.push_back(
          {fmt::format("{}{}{}", prefix, metric.name, metric.suffix), metrics.values.at(index)});
  }
}

void add_inventory_columns(RunSummary& summary, const Inventory& inventory) {
  summary.columns.insert(summary.columns.end(),
                         {{"switches", static_cast<double>(inventory.switches)},
                          {"switch_ports", static_cast<double>(inventory.switch_ports)},
                          {"cables", static_cast<double>(inventory.cables)},
                          {"nics", static_cast<double>(inventory.nics)},
                          {"cost", inventory.cost},
                          {"power_w", inventory.power_w}});
}

}  // namespace

std::optional<double> RunSummary::value_of(std::string_view column_name) const {
  for (const Column& column : columns) {
    if (column.name == column_name) return column.value;
  }
  return std::nullopt;
}

RunSummary summarize_run(const Report& report) {
  const Result& result = report.result;
  RunSummary summary{.status = result.status,
                     .digest = fmt::format("{:016x}", result.digest),
                     .completion_quantiles = completion_quantiles(result)};
  for (const std::string& reason : result.reasons)
    summary.reasons += (summary.reasons.empty() ? "" : "; ") + reason;
  for (const check::Finding& finding : result.findings) {
    if (finding.rule.severity == check::Severity::kWarning) summary.warning_rules.emplace(finding.rule.name);
  }
  if (result.view) summary.causes = result.view->causes;
  add_metric_columns(summary, /*prefix=*/"", result.metrics);
  add_inventory_columns(summary, report.scenario.inventory);
  for (const WorkloadResult& workload : result.workloads)
    add_metric_columns(summary, workload.name + ".", workload.metrics);
  return summary;
}

bool Provenance::is_reusable(std::uint64_t current_environment_hash) const {
  // A run that read no file started no process, so the environment cannot have affected it.
  const bool has_same_environment = files.empty() || environment_hash == current_environment_hash;
  return is_final && has_same_environment && std::ranges::all_of(files, &supervisor::FileState::still_holds);
}

Provenance provenance_of(const Result& result, std::uint64_t inputs_hash, std::uint64_t environment_hash) {
  std::random_device random;
  const bool is_final = !result.cut_short && result.status <= kFail && result.all_files_known;
  return {.inputs_hash = inputs_hash,
          .run_id = std::uniform_int_distribution<std::uint64_t>(1, UINT64_MAX)(random),
          .is_final = is_final,
          .environment_hash = environment_hash,
          .files = is_final ? result.files_read : std::vector<supervisor::FileState>()};
}

void store_run(const std::filesystem::path& file, const StoredRun& run) {
  using nlohmann::json;
  const auto& [summary, provenance] = run;
  json columns = json::array();
  for (const auto& [name, value] : summary.columns) columns.push_back({name, value ? json(*value) : json()});
  json files = json::array();
  for (const auto& [path, use, state] : provenance.files) files.push_back({path, use, state});
  const json stored{{"inputs", provenance.inputs_hash},
                    {"stamp", provenance.run_id},
                    {"final", provenance.is_final},
                    {"environment", provenance.environment_hash},
                    {"files", files},
                    {"status", summary.status},
                    {"reasons", summary.reasons},
                    {"digest", summary.digest},
                    {"figures", columns},
                    {"quantiles", summary.completion_quantiles},
                    {"causes", summary.causes},
                    {"warnings", summary.warning_rules}};
  write_file(file,
             stored.dump(/*indent=*/-1, ' ', /*ensure_ascii=*/false, json::error_handler_t::replace) + "\n");
}

std::optional<StoredRun> load_run(const std::filesystem::path& file, std::uint64_t inputs_hash) {
  using nlohmann::json;
  std::ifstream stream(file);
  if (!stream) return std::nullopt;
  try {
    const json stored = json::parse(stream);
    if (stored.at("inputs") != inputs_hash) return std::nullopt;
    StoredRun run{.summary = {.status = stored.at("status"),
                              .reasons = stored.at("reasons"),
                              .digest = stored.at("digest"),
                              .completion_quantiles = stored.at("quantiles"),
                              .causes = stored.at("causes"),
                              .warning_rules = stored.at("warnings")},
                  .provenance = {.inputs_hash = inputs_hash,
                                 .run_id = stored.at("stamp"),
                                 .is_final = stored.at("final"),
                                 .environment_hash = stored.at("environment")}};
    for (const json& column : stored.at("figures")) {
      const json& value = column.at(1);
      run.summary.columns.push_back(
          {.name = column.at(0),
           .value = value.is_null() ? std::nullopt : std::optional(value.get<double>())});
    }
    for (const json& entry : stored.at("files"))
      run.provenance.files.push_back({entry.at(0), entry.at(1), entry.at(2)});
    return run;
  } catch (const json::exception&) {
    return std::nullopt;
  }
}

}  // namespace verbatim::study
