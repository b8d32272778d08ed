#include "study/sweep/abstract.hpp"

#include <fmt/core.h>

#include <fstream>
#include <nlohmann/json.hpp>

namespace verbatim::study {

using Json = nlohmann::json;

std::optional<double> Abstract::figure(std::string_view name) const {
  for (const auto& [column, value] : figures) {
    if (column == name) return value;
  }
  return std::nullopt;
}

Abstract abstract_of(const Report& report, std::uint64_t inputs) {
  const Result& result = report.result;
  Abstract abstract{
      inputs, result.status, {}, fmt::format("{:016x}", result.digest), {}, completion_quantiles(result), {}};
  for (const std::string& reason : result.reasons)
    abstract.reasons += (abstract.reasons.empty() ? "" : "; ") + reason;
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

void store(const std::filesystem::path& file, const Abstract& abstract) {
  Json figures = Json::array();
  for (const auto& [name, value] : abstract.figures) figures.push_back({name, value ? Json(*value) : Json()});
  const Json json{{"inputs", abstract.inputs}, {"status", abstract.status}, {"reasons", abstract.reasons},
                  {"digest", abstract.digest}, {"figures", figures},        {"quantiles", abstract.quantiles},
                  {"causes", abstract.causes}};
  write_atomically(file, json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n");
}

std::optional<Abstract> load_abstract(const std::filesystem::path& file, std::uint64_t inputs) {
  std::ifstream stream(file);
  if (!stream) return std::nullopt;
  try {
    const Json json = Json::parse(stream);
    if (json.at("inputs") != inputs) return std::nullopt;
    Abstract abstract{inputs, json.at("status"),    json.at("reasons"), json.at("digest"),
                      {},     json.at("quantiles"), json.at("causes")};
    for (const Json& figure : json.at("figures"))
      abstract.figures.emplace_back(
          figure.at(0), figure.at(1).is_null() ? std::nullopt : std::optional(figure.at(1).get<double>()));
    return abstract;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

}  // namespace verbatim::study
