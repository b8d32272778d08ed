// Writes the result file that --json asks for. `verbatim run` can read such a file to repeat its run.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "study/input/document/secrets.hpp"
#include "study/report/report.hpp"

namespace verbatim::study {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
Json value_or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json null_if_empty(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json time_to_json(const std::optional<Time>& time) { return time ? Json(nanoseconds(*time)) : Json(); }

// Counts and sizes are written as integers.
Json metric_to_json(const std::optional<double>& value, Unit unit) {
  const bool is_integer = unit == Unit::kCount || unit == Unit::kBytes;
  return value && is_integer ? Json(static_cast<std::uint64_t>(*value)) : value_or_null(value);
}

enum class MetricScope : std::uint8_t { kRun, kWorkload };

Json metrics_to_json(const Metrics& metrics, MetricScope scope) {
  Json json = Json::object();
  for (std::size_t index = 0; index < kMetrics.size(); ++index) {
    const MetricInfo& metric = kMetrics.at(index);
    if (metric.is_per_workload || scope == MetricScope::kRun)
      json[fmt::format("{}{}", metric.name, metric.unit_suffix)] =
          metric_to_json(metrics.values.at(index), metric.unit);
  }
  return json;
}

// A scalar becomes a JSON number or boolean only if that would read back as exactly the same text.
Json scalar_to_json(const Node& node) {
  const Json parsed = Json::parse(node.text, /*cb=*/nullptr, /*allow_exceptions=*/false);
  const bool is_literal = !node.quoted && (parsed.is_number() || parsed.is_boolean());
  return is_literal && parsed.dump() == node.text ? parsed : Json(node.text);
}

// Converts a node of the scenario's YAML document.
Json node_to_json(const Node& node) {
  if (node.kind == Node::Kind::kScalar) return scalar_to_json(node);
  if (node.kind == Node::Kind::kNull) return nullptr;
  if (node.kind == Node::Kind::kMap) {
    Json object = Json::object();
    for (const Node& child : node.children) object[child.key] = node_to_json(child);
    return object;
  }
  Json array = Json::array();
  for (const Node& child : node.children) array.push_back(node_to_json(child));
  return array;
}

Json flow_to_json(const FlowResult& flow, const Report& report) {
  Json path = Json::array();
  for (const std::uint32_t node : flow.path) path.push_back(report.scenario.cluster.topology.name(node));
  return {{"workload", report.result.workloads[flow.workload].name},
          {"src", flow.source},
          {"dst", value_or_null(flow.destination)},
          {"bytes", flow.bytes},
          {"start_ns", time_to_json(flow.start)},
          {"fct_ns", time_to_json(flow.completion_time)},
          {"status", flow.status},
          {"qp", flow.qp},
          {"src_port", report.result.hardware ? Json() : Json(flow.source_port)},
          {"class", flow.priority},
          {"path", path}};
}

Json finding_to_json(const check::Finding& finding) {
  return {{"rule", finding.rule.name},
          {"severity", finding.rule.severity == check::Severity::kError ? "error" : "warning"},
          {"message", finding.message},
          {"time_ns", nanoseconds(finding.time)},
          {"rank", value_or_null(finding.rank)},
          {"block", value_or_null(finding.block)},
          {"thread", value_or_null(finding.thread)},
          {"file", null_if_empty(finding.file)},
          {"line", finding.file.empty() ? Json() : Json(finding.line)},
          {"related", finding.related},
          {"count", finding.count}};
}

Json options_to_json(const SavedOptions& options) {
  Json json{
      {"ptx", options.ptx}, {"timeout", value_or_null(options.timeout)}, {"allow_idle", options.allow_idle}};
  if (!options.command.empty())
    json.update({{"command", options.command}, {"cwd", options.directory}, {"clock", options.clock}});
  return json;
}

void add_hardware(Json& json, const HardwareResult& hardware) {
  for (const char* list : {"ranks", "nics"}) json[list] = Json::array();
  for (const auto& [rank, host, transport] : hardware.ranks)
    // `way` says how the rank sent its data.
    json["ranks"].push_back({{"rank", rank}, {"host", host}, {"way", null_if_empty(transport)}});
  for (const auto& [host, device, guid, counters] : hardware.nics)
    json["nics"].push_back({{"host", host}, {"device", device}, {"guid", guid}, {"counters", counters}});
}

}  // namespace

std::string to_json(const Report& report) {
  const Result& result = report.result;
  Json json{{"version", kResultVersion},
            {"verbatim_version", VERBATIM_VERSION},
            {"verdict", verdict_of(result.status)},
            {"reasons", result.failure_reasons},
            {"partial", result.is_partial},
            {"on", result.hardware ? "hardware" : "emulator"},
            {"seed", report.scenario.seed},
            {"reproducible", result.irreproducible_because.empty()},
            {"irreproducible_because", null_if_empty(result.irreproducible_because)},
            {"digest", result.hardware ? Json() : Json(fmt::format("{:016x}", result.digest))},
            {"replay", report.repeat_command},
            {"metrics", metrics_to_json(result.metrics, MetricScope::kRun)}};
  // These keys must be present even if their lists stay empty.
  for (const char* list : {"workloads", "flows", "expectations", "findings"}) json[list] = Json::array();
  for (const WorkloadResult& workload : result.workloads) {
    json["workloads"].push_back({{"name", workload.name},
                                 {"run_on", workload.run_on},
                                 {"metrics", metrics_to_json(workload.metrics, MetricScope::kWorkload)}});
  }
  for (const FlowResult& flow : result.flows) json["flows"].push_back(flow_to_json(flow, report));
  for (const ExpectationResult& expectation : result.expectations) {
    json["expectations"].push_back({{"text", expectation.text},
                                    {"actual", metric_to_json(expectation.actual, expectation.unit)},
                                    {"holds", expectation.is_met}});
  }
  for (const check::Finding& finding : result.findings) json["findings"].push_back(finding_to_json(finding));
  if (result.hardware) add_hardware(json, *result.hardware);
  if (result.fabric_statistics) json["causes"] = result.fabric_statistics->causes;
  const Inventory& inventory = report.scenario.inventory;
  json["inventory"] = {{"switches", inventory.switches},
                       {"switch_ports", inventory.switch_ports},
                       {"cables", inventory.cables},
                       {"nics", inventory.nics},
                       {"cost", value_or_null(inventory.cost)},
                       {"power_w", value_or_null(inventory.power_w)}};
  json["notes"] = result.notes;
  json["scenario"] = node_to_json(without_secrets(report.scenario.resolved_document));
  json["options"] = options_to_json(report.options);
  // This is what the run itself cost. The fabric's price is `inventory.cost`.
  json["cost"] = {{"wall_time_s", result.wall_seconds}, {"peak_memory_bytes", result.peak_memory_bytes}};
  return json.dump(/*indent=*/2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n";
}

}  // namespace verbatim::study
