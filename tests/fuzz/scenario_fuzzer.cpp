// Reads the text as a scenario, with each line of `#set KEY=VALUE` as a --set, and builds its cluster.
#include <charconv>
#include <sstream>

#include "emu/machine/cluster.hpp"
#include "study/input/scenario/limits.hpp"
#include "study/input/text/quantity.hpp"
#include "study/scenario.hpp"

namespace verbatim::fuzz {
namespace {

// Its folder has a topology file and a flow file.
constexpr const char* kFile = VERBATIM_SOURCE_DIR "/bench/w2/scenario.yaml";

// Counts beyond the limits are welcome, since they are refused at once.
bool has_large_count(std::string_view text) {
  for (std::size_t at = 0; (at = text.find_first_of("0123456789", at)) != std::string_view::npos;) {
    std::uint64_t count = 0;
    at = std::from_chars(text.begin() + at, text.end(), count).ptr - text.begin();
    if (count > 12 && count <= study::kMostLinks) return true;
  }
  return false;
}

// Whether it could name a file in another folder, or a topology that takes long to make.
bool is_unwelcome(const study::Node& node, bool in_topology = false) {
  const std::string key = study::lower_case(node.key);
  if ((key.ends_with("file") || key.ends_with("sizes")) && node.text.find('/') != std::string::npos)
    return true;
  in_topology = in_topology || key.find("topology") != std::string::npos;
  if (in_topology && node.key != "rate" && node.key != "delay" && has_large_count(node.text)) return true;
  return std::ranges::any_of(node.children,
                             [&](const study::Node& child) { return is_unwelcome(child, in_topology); });
}

void read(const std::string& text) {
  if (is_unwelcome(study::parse_yaml(text, kFile))) return;
  study::Overrides overrides{.workloads_required = false};
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("#set ")) continue;
    const std::string& setting = overrides.settings.emplace_back(line.substr(5));
    study::Node value = study::parse_yaml(setting.substr(setting.find('=') + 1), "--set", false);
    value.key = study::trim(setting.substr(0, setting.find('=')));
    if (is_unwelcome(value)) return;
  }
  const study::Scenario scenario = study::parse_scenario(text, kFile, overrides);
  study::to_yaml(scenario.resolved);
  // The models must take whatever the reader accepts. A cluster only notes the paths of its sockets.
  if (scenario.cluster.topology.links.size() <= 64 && scenario.cluster.ranks() <= 32)
    const machine::Cluster cluster(scenario.cluster, scenario.seed);
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) try {
  read({data, data + size});
  return 0;
} catch (const study::InputError&) {
  return 0;
}

}  // namespace verbatim::fuzz
