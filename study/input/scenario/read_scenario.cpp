// The entry point of the scenario reader. It parses the YAML, applies the --set flags, reads the top-level
// keys, and passes each section to its reader in sections.hpp.
//
// The last argument of `require` is not a default, but an example for the error message.
#include <fmt/core.h>

#include <algorithm>

#include "study/input/document/settings.hpp"
#include "study/input/limits.hpp"
#include "study/input/scenario/feasibility.hpp"
#include "study/input/scenario/sections.hpp"

namespace verbatim::study {
namespace {

constexpr std::uint64_t kScenarioVersion = 1;

// Fills scenario.resolved_document from the text of a scenario or of a result file, and applies --set and
// --seed to it.
void build_scenario_tree(Scenario& scenario, const std::string& text, const std::filesystem::path& file,
                         const Overrides& overrides) {
  Node& tree = scenario.resolved_document;
  if (std::optional<SavedRun> saved_run = parse_result(text, file)) {
    tree = std::move(saved_run->scenario);
    scenario.saved_options = std::move(saved_run->options);
  } else if (text.size() <= kMaxScenarioBytes) {
    tree = parse_yaml(text, file);
  } else {
    throw InputError(
        file,
        fmt::format("a scenario is at most {} MiB. Put its flows or its topology in a file of their own",
                    kMaxScenarioBytes >> 20));
  }
  Field(tree, /*key_path=*/"").require_map();
  for (const std::string& setting : overrides.settings) apply_setting(tree, setting);
  if (overrides.seed) apply_setting(tree, fmt::format("seed={}", *overrides.seed));
}

void check_scenario_version(const Field& root) {
  const Field version = root.get("version", "1");
  if (version.as_integer(1, UINT32_MAX) != kScenarioVersion) {
    version.fail(
        fmt::format("this Verbatim reads scenarios of version {}. Use a newer Verbatim", kScenarioVersion));
  }
}

void read_workload_list(ReadContext& context, const Field& root, bool is_required) {
  const Field list =
      is_required ? root.require("workloads", "[{pattern: incast, size: 2MB}]") : root.get("workloads");
  for (const Field& workload : list.items()) read_workload(context, workload);
  if (is_required && context.scenario.workloads.empty())
    list.fail("the list is empty. Add a workload, such as {pattern: incast, size: 2MB}");
}

Words all_rule_names() {
  Words names;
  for (const check::Rule& rule : check::kGeneralRules) names.push_back(rule.name);
  for (const check::Rule& rule : check::kCheckerRules) names.push_back(rule.name);
  return names;
}

void read_rule_severities(Scenario& scenario, const Field& root) {
  for (const Field& rule : root.section("rules", all_rule_names()).entries())
    scenario.rule_severities[rule.node().key] = rule.as_enum<check::Severity>({"off", "warn", "error"});
}

void read_expectations(Scenario& scenario, const Field& root) {
  const Words rule_names = all_rule_names();
  Words workload_names;
  for (const Workload& workload : scenario.workloads) workload_names.emplace_back(workload.name);
  const auto parser = [&](const std::string& text) {
    return parse_expectation(text, workload_names, rule_names);
  };
  for (const Field& item : root.get("expect").items())
    scenario.expectations.push_back(item.parse_with(parser));
}

void sort_map_keys(Node& map, const Words& order) {
  map.children.sort([&](const Node& left, const Node& right) {
    return std::ranges::find(order, left.key) < std::ranges::find(order, right.key);
  });
}

}  // namespace

Scenario parse_scenario(const std::string& text, const std::filesystem::path& file,
                        const Overrides& overrides) {
  Scenario scenario;
  build_scenario_tree(scenario, text, file, overrides);
  const Field root(scenario.resolved_document, /*key_path=*/"");
  // In a result of `verbatim exec`, the saved command takes the place of the workloads.
  const bool repeats_exec = !scenario.saved_options.command.empty();

  // The version is checked before the keys, because a later version may have keys that this one lacks.
  check_scenario_version(root);
  const Words top_level_keys{"version", "seed",      "schedule", "checker", "fabric",   "host",  "overrides",
                             "nic",     "workloads", "faults",   "rules",   "variants", "expect"};
  root.check_keys(top_level_keys);
  scenario.seed = root.get("seed", "1").as_integer<std::uint64_t>(0, UINT64_MAX);
  // A hostile schedule adds random but legal delays, to expose bugs that depend on timing.
  scenario.cluster.hostile = root.get("schedule", "nominal").as_choice({"nominal", "hostile"}) == "hostile";
  scenario.is_checker_on = root.get("checker", "true").as_boolean();

  ReadContext context{
      .scenario = scenario, .folder = absolute(file).parent_path(), .snapshot = overrides.snapshot};
  read_host(context, root);
  read_fabric(context, root.require("fabric", "{topology: {kind: star, hosts: 4}}"));
  read_host_overrides(context, root);
  read_nic(context, root);
  read_workload_list(context, root, /*is_required=*/overrides.workloads_required && !repeats_exec);
  for (const Field& fault : root.get("faults").items()) read_fault(context, fault);
  read_rule_severities(scenario, root);
  // A variant's settings are checked only when the variant is applied.
  for (const Field& variant : root.get("variants").entries()) variant.require_map();
  read_expectations(scenario, root);

  if (overrides.runs_workloads_locally && !repeats_exec) {
    check_process_count(scenario);
    check_flows_can_complete(scenario);
  }
  // Defaults were appended to the tree, so restore the usual order for printing.
  sort_map_keys(scenario.resolved_document, top_level_keys);
  return scenario;
}

Scenario load_scenario(const std::filesystem::path& file, const Overrides& overrides) {
  return parse_scenario(read_text_through(overrides.snapshot, file, "the scenario"), file, overrides);
}

}  // namespace verbatim::study
