// A result may hold millions of flows, which would take the YAML parser minutes.
#include <nlohmann/json.hpp>

#include "study/input/document.hpp"
#include "study/input/limits.hpp"

namespace verbatim::study {

std::optional<Node> scenario_of_result(const std::string& text, const std::string& origin) {
  using Json = nlohmann::ordered_json;
  constexpr int kDeepest = 40;
  if (text.find("\"verdict\"") == std::string::npos) return std::nullopt;
  const auto keep = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth > kDeepest) throw InputError(origin, "this nests too deeply. Write it out more simply");
    return depth != 1 || event != Json::parse_event_t::key || parsed == "scenario" || parsed == "verdict";
  };
  const Json result = Json::parse(text, keep, false);
  if (!result.contains("scenario") || !result.contains("verdict")) return std::nullopt;
  const std::string scenario = result["scenario"].dump();
  if (scenario.size() > 4 * kLargestScenario)
    return std::nullopt;  // with its defaults it is larger than it was
  return parse_yaml(scenario, origin, false);
}

}  // namespace verbatim::study
