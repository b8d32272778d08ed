// Fuzzes the scenario reader. The input is a scenario, in which each line `#set KEY=VALUE` also acts as a
// --set flag. If the reader accepts a small scenario, the fuzzer builds its cluster too.
#include <charconv>
#include <sstream>

#include "emu/machine/cluster.hpp"
#include "study/input/limits.hpp"
#include "study/input/text/quantity.hpp"
#include "study/scenario.hpp"

namespace verbatim::fuzz {
namespace {

// The input is read as if it were this file, whose folder has a topology file and a flow file for it to name.
constexpr const char* kScenarioPath = VERBATIM_SOURCE_DIR "/bench/w2/scenario.yaml";

// Whether the text has a number that would make a topology slow to build. A number above the reader's limits
// does not count, since the reader refuses it at once.
bool has_slow_count(std::string_view text) {
  constexpr std::uint64_t kMaxFastCount = 12;
  std::size_t offset = text.find_first_of(study::kDecimalDigits);
  while (offset != std::string_view::npos) {
    std::uint64_t count = 0;
    const char* const number_end = std::from_chars(text.begin() + offset, text.end(), count).ptr;
    if (count > kMaxFastCount && count <= study::kMaxTopologyLinks) return true;
    offset = text.find_first_of(study::kDecimalDigits, number_end - text.begin());
  }
  return false;
}

// Whether the node or a descendant may name a file in another folder, or a topology that is slow to build.
bool should_skip(const study::Node& node, bool is_in_topology = false) {
  const std::string key = study::to_lower(node.key);
  const bool names_file = key.ends_with("file") || key.ends_with("sizes");
  if (names_file && study::has_substring(node.text, "/")) return true;
  if (study::has_substring(key, "topology")) is_in_topology = true;
  if (is_in_topology && node.key != "rate" && node.key != "delay" && has_slow_count(node.text)) return true;
  return std::ranges::any_of(node.children,
                             [&](const study::Node& child) { return should_skip(child, is_in_topology); });
}

void fuzz_scenario(const std::string& text) {
  constexpr std::string_view kSetPrefix = "#set ";
  constexpr std::size_t kMaxLinksToBuild = 64;
  constexpr std::uint32_t kMaxRanksToBuild = 32;
  if (should_skip(study::parse_yaml(text, kScenarioPath))) return;
  study::Overrides overrides{.workloads_required = false};
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(kSetPrefix)) continue;
    const std::string& setting = overrides.settings.emplace_back(line.substr(kSetPrefix.size()));
    const std::size_t equals = setting.find('=');
    study::Node value = study::parse_yaml_fragment(setting.substr(equals + 1), "--set");
    value.key = study::trim(setting.substr(0, equals));
    if (should_skip(value)) return;
  }
  const study::Scenario scenario = study::parse_scenario(text, kScenarioPath, overrides);
  study::to_yaml(scenario.resolved_document);
  // The models must accept every cluster that the reader accepts. Building a cluster opens none of the
  // sockets that the scenario names.
  if (scenario.cluster.topology.links.size() <= kMaxLinksToBuild &&
      scenario.cluster.ranks() <= kMaxRanksToBuild)
    const machine::Cluster cluster(scenario.cluster, scenario.seed);
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) try {
  fuzz_scenario({data, data + size});
  return 0;
} catch (const study::InputError&) {
  return 0;
}

}  // namespace verbatim::fuzz
