#include "study/sweep/abstract.hpp"

#include <fmt/core.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <random>

#include "study/output/output_file.hpp"

namespace verbatim::study {

using Json = nlohmann::json;

std::optional<double> Abstract::figure(std::string_view name) const {
  for (const auto& [column, value] : figures) {
    if (column == name) return value;
  }
  return std::nullopt;
}

Abstract abstract_of(const Report& report) {
  const Result& result = report.result;
  Abstract abstract{
      result.status, {}, fmt::format("{:016x}", result.digest), {}, completion_quantiles(result), {}};
  for (const std::string& reason : result.reasons)
    abstract.reasons += (abstract.reasons.empty() ? "" : "; ") + reason;
  for (const check::Finding& finding : result.findings) {
    if (finding.rule.severity == check::Severity::kWarning) abstract.warnings.emplace(finding.rule.name);
  }
  if (result.view) abstract.causes = result.view->causes;
  const auto add = [&](const std::string& prefix, const Metrics& metrics) {
    for (std::size_t index = 0; const MetricInfo& metric : kMetrics) {
      if (metric.per_workload || prefix.empty())
        abstract.figures.emplace_back(fmt::format("{}{}{}", prefix, metric.name, metric.suffix),
                                      metrics.values.at(index));
      ++index;
    }
  };
  add("", result.metrics);
  const Inventory& parts = report.scenario.inventory;
  for (const auto& [name, count] : {std::pair("switches", parts.switches),
                                    {"switch_ports", parts.switch_ports},
                                    {"cables", parts.cables},
                                    {"nics", parts.nics}})
    abstract.figures.emplace_back(name, static_cast<double>(count));
  abstract.figures.emplace_back("cost", parts.cost);
  abstract.figures.emplace_back("power_w", parts.power_w);
  for (const WorkloadResult& workload : result.workloads) add(workload.name + ".", workload.metrics);
  return abstract;
}

bool Provenance::still_holds(std::uint64_t present_environment) const {
  return is_final && (files.empty() || environment == present_environment) &&
         std::ranges::all_of(files, &supervisor::FileState::still_holds);
}

Provenance provenance_of(const Result& result, std::uint64_t inputs, std::uint64_t environment) {
  std::random_device device;
  const bool is_final = !result.cut_short && result.status <= kFail && result.all_files_known;
  return {.inputs = inputs,
          .stamp = std::uniform_int_distribution<std::uint64_t>(1)(device),
          .is_final = is_final,
          .environment = environment,
          .files = is_final ? result.files_read : std::vector<supervisor::FileState>()};
}

void store(const std::filesystem::path& file, const StoredRun& run) {
  const auto& [abstract, provenance] = run;
  Json figures = Json::array();
  for (const auto& [name, value] : abstract.figures) figures.push_back({name, value ? Json(*value) : Json()});
  Json files = Json::array();
  for (const auto& [path, use, state] : provenance.files) files.push_back({path, use, state});
  const Json json{{"inputs", provenance.inputs},
                  {"stamp", provenance.stamp},
                  {"final", provenance.is_final},
                  {"environment", provenance.environment},
                  {"files", files},
                  {"status", abstract.status},
                  {"reasons", abstract.reasons},
                  {"digest", abstract.digest},
                  {"figures", figures},
                  {"quantiles", abstract.quantiles},
                  {"causes", abstract.causes},
                  {"warnings", abstract.warnings}};
  write_file(file, json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n");
}

std::optional<StoredRun> load_run(const std::filesystem::path& file, std::uint64_t inputs) {
  std::ifstream stream(file);
  if (!stream) return std::nullopt;
  try {
    const Json json = Json::parse(stream);
    if (json.at("inputs") != inputs) return std::nullopt;
    StoredRun run{{json.at("status"),
                   json.at("reasons"),
                   json.at("digest"),
                   {},
                   json.at("quantiles"),
                   json.at("causes"),
                   json.at("warnings")},
                  {inputs, json.at("stamp"), json.at("final"), json.at("environment")}};
    for (const Json& figure : json.at("figures"))
      run.abstract.figures.emplace_back(
          figure.at(0), figure.at(1).is_null() ? std::nullopt : std::optional(figure.at(1).get<double>()));
    for (const Json& state : json.at("files"))
      run.provenance.files.push_back({state.at(0), state.at(1), state.at(2)});
    return run;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

}  // namespace verbatim::study
