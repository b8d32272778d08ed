// A result may hold millions of flows, which would take the YAML parser minutes.
#include "study/input/formats/result_file.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "study/input/scenario/limits.hpp"

namespace verbatim::study {
namespace {

using Json = nlohmann::ordered_json;

SavedOptions read_options(const Json& json) {
  SavedOptions options;
  options.ptx = json.value("ptx", options.ptx);
  if (const Json timeout = json.value("timeout", Json()); !timeout.is_null()) options.timeout = timeout;
  options.allow_idle = json.value("allow_idle", options.allow_idle);
  options.command = json.value("command", options.command);
  options.directory = json.value("cwd", options.directory);
  options.clock = json.value("clock", options.clock);
  return options;
}

}  // namespace

std::optional<SavedRun> parse_result(const std::string& text, const std::string& origin) try {
  if (text.find("\"verdict\"") == std::string::npos) return std::nullopt;
  const auto keep = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth > kMaxDepth + 1) throw InputError(origin, "this nests too deeply. Write it out more simply");
    return depth != 1 || event != Json::parse_event_t::key || parsed == "version" || parsed == "scenario" ||
           parsed == "verdict" || parsed == "options";
  };
  const Json result = Json::parse(text, keep, false);
  if (!result.contains("scenario") || !result.contains("verdict")) return std::nullopt;
  if (const int version = result.value("version", kResultVersion); version > kResultVersion)
    throw InputError(origin, fmt::format("it is a result of version {}. Use a later Verbatim", version));
  const std::string scenario = result["scenario"].dump();
  if (scenario.size() > 4 * kLargestScenario)
    return std::nullopt;  // with its defaults it is larger than it was
  return SavedRun{parse_yaml(scenario, origin, false), read_options(result.value("options", Json::object()))};
} catch (const Json::exception& error) {
  throw InputError(origin,
                   fmt::format("this result is damaged ({}). Write it again with --json", error.what()));
}

}  // namespace verbatim::study
