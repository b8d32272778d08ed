// The result file.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "study/input/document/secrets.hpp"
#include "study/report/report.hpp"

namespace verbatim::study {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json in_nanoseconds(const std::optional<Time>& time) { return time ? Json(nanoseconds(*time)) : Json(); }

Json value_of(const std::optional<double>& value, Unit unit) {
  return value && (unit == Unit::kCount || unit == Unit::kBytes) ? Json(static_cast<std::uint64_t>(*value))
                                                                 : or_null(value);
}

Json convert(const Metrics& metrics, bool of_workload) {
  Json json = Json::object();
  for (std::size_t index = 0; index < kMetrics.size(); ++index) {
    const MetricInfo& metric = kMetrics.at(index);
    if (metric.per_workload || !of_workload)
      json[fmt::format("{}{}", metric.name, metric.suffix)] = value_of(metrics.values.at(index), metric.unit);
  }
  return json;
}

Json convert(const Node& node) {
  if (node.kind == Node::Kind::kScalar) {
    // A number or a truth value, but only if it would read back as the same text.
    const Json plain = Json::parse(node.text, nullptr, false);
    return !node.quoted && (plain.is_number() || plain.is_boolean()) && plain.dump() == node.text
               ? plain
               : Json(node.text);
  }
  Json json;
  if (node.kind != Node::Kind::kNull) json = node.kind == Node::Kind::kMap ? Json::object() : Json::array();
  for (const Node& child : node.children)
    (json.is_object() ? json[child.key] : json.emplace_back()) = convert(child);
  return json;
}

Json convert(const FlowResult& flow, const Report& report) {
  Json path = Json::array();
  for (const std::uint32_t node : flow.path) path.push_back(report.scenario.cluster.topology.name(node));
  return {{"workload", report.result.workloads[flow.workload].name},
          {"src", flow.source},
          {"dst", or_null(flow.destination)},
          {"bytes", flow.bytes},
          {"start_ns", in_nanoseconds(flow.start)},
          {"fct_ns", in_nanoseconds(flow.completion_time)},
          {"status", flow.status},
          {"qp", flow.qp},
          {"src_port", report.result.hardware ? Json() : Json(flow.source_port)},
          {"class", flow.priority},
          {"path", path}};
}

Json convert(const check::Finding& finding) {
  return {{"rule", finding.rule.name},
          {"severity", finding.rule.severity == check::Severity::kError ? "error" : "warning"},
          {"message", finding.message},
          {"time_ns", nanoseconds(finding.time)},
          {"rank", or_null(finding.rank)},
          {"block", or_null(finding.block)},
          {"thread", or_null(finding.thread)},
          {"file", finding.file.empty() ? Json() : Json(finding.file)},
          {"line", finding.file.empty() ? Json() : Json(finding.line)},
          {"related", finding.related},
          {"count", finding.count}};
}

Json convert(const SavedOptions& options) {
  Json json{{"ptx", options.ptx}, {"timeout", or_null(options.timeout)}, {"allow_idle", options.allow_idle}};
  if (!options.command.empty())
    json.update({{"command", options.command}, {"cwd", options.directory}, {"clock", options.clock}});
  return json;
}

void add_hardware(Json& json, const HardwareResult& hardware) {
  for (const char* list : {"ranks", "nics"}) json[list] = Json::array();
  for (const auto& [rank, host, way] : hardware.ranks)
    json["ranks"].push_back({{"rank", rank}, {"host", host}, {"way", way.empty() ? Json() : Json(way)}});
  for (const auto& [host, device, guid, counters] : hardware.nics)
    json["nics"].push_back({{"host", host}, {"device", device}, {"guid", guid}, {"counters", counters}});
}

}  // namespace

std::string to_json(const Report& report) {
  const Result& result = report.result;
  const bool reproducible = result.irreproducible_because.empty();
  Json json{{"version", kResultVersion},
            {"verbatim_version", VERBATIM_VERSION},
            {"verdict", verdict_of(result.status)},
            {"reasons", result.reasons},
            {"partial", result.partial},
            {"on", result.hardware ? "hardware" : "emulator"},
            {"seed", report.scenario.seed},
            {"reproducible", reproducible},
            {"irreproducible_because", reproducible ? Json() : Json(result.irreproducible_because)},
            {"digest", result.hardware ? Json() : Json(fmt::format("{:016x}", result.digest))},
            {"replay", report.replay},
            {"metrics", convert(result.metrics, false)}};
  for (const char* list : {"workloads", "flows", "expectations", "findings"}) json[list] = Json::array();
  for (const WorkloadResult& workload : result.workloads) {
    json["workloads"].push_back(
        {{"name", workload.name}, {"run_on", workload.run_on}, {"metrics", convert(workload.metrics, true)}});
  }
  for (const FlowResult& flow : result.flows) json["flows"].push_back(convert(flow, report));
  for (const ExpectationResult& expectation : result.expectations) {
    json["expectations"].push_back({{"text", expectation.text},
                                    {"actual", value_of(expectation.actual, expectation.unit)},
                                    {"holds", expectation.holds}});
  }
  for (const check::Finding& finding : result.findings) json["findings"].push_back(convert(finding));
  if (result.hardware) add_hardware(json, *result.hardware);
  if (result.view) json["causes"] = result.view->causes;
  const Inventory& parts = report.scenario.inventory;
  json["inventory"] = {{"switches", parts.switches},  {"switch_ports", parts.switch_ports},
                       {"cables", parts.cables},      {"nics", parts.nics},
                       {"cost", or_null(parts.cost)}, {"power_w", or_null(parts.power_w)}};
  json["notes"] = result.notes;
  json["scenario"] = convert(without_secrets(report.scenario.resolved));
  json["options"] = convert(report.options);
  json["cost"] = {{"wall_time_s", result.wall_seconds}, {"peak_memory_bytes", result.peak_memory_bytes}};
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace verbatim::study
