// JSON is valid YAML, but a result may list millions of flows, which would take the YAML parser minutes. So a
// JSON parser extracts the scenario first.
#include "study/input/formats/result_file.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "study/input/limits.hpp"
#include "study/input/text/strings.hpp"

namespace verbatim::study {
namespace {

using Json = nlohmann::ordered_json;

// Keeps only the top-level keys that are needed to repeat the run. Returns a discarded value if the text is
// not JSON.
Json parse_result_json(const std::string& text, const std::string& file_name) {
  const auto should_keep = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    // The scenario starts one level below the root.
    if (depth > kMaxNestingDepth + 1)
      throw InputError(file_name, "the document nests too deeply. Simplify it");
    const bool is_top_level_key = depth == 1 && event == Json::parse_event_t::key;
    if (!is_top_level_key) return true;
    return parsed == "version" || parsed == "scenario" || parsed == "verdict" || parsed == "options";
  };
  return Json::parse(text, should_keep, /*allow_exceptions=*/false);
}

SavedOptions read_saved_options(const Json& json) {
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

std::optional<SavedRun> parse_result(const std::string& text, const std::string& file_name) {
  // A stored scenario has all its defaults filled in, so it may be larger than the original.
  constexpr std::uint64_t kMaxStoredScenarioBytes = 4 * kMaxScenarioBytes;
  if (!has_substring(text, "\"verdict\"")) return std::nullopt;
  try {
    const Json result = parse_result_json(text, file_name);
    if (!result.contains("scenario") || !result.contains("verdict")) return std::nullopt;
    if (const int version = result.value("version", kResultVersion); version > kResultVersion) {
      throw InputError(
          file_name, fmt::format("this is a result of version {}. Use a later Verbatim to read it", version));
    }
    const std::string scenario = result["scenario"].dump();
    // The caller then treats the text as a scenario, and refuses it as too large.
    if (scenario.size() > kMaxStoredScenarioBytes) return std::nullopt;
    return SavedRun{.scenario = parse_yaml_fragment(scenario, file_name),
                    .options = read_saved_options(result.value("options", Json::object()))};
  } catch (const Json::exception& error) {
    throw InputError(file_name,
                     fmt::format("this result is damaged ({}). Write it again with --json", error.what()));
  }
}

}  // namespace verbatim::study
