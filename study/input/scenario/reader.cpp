#include "study/input/scenario/reader.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "study/input/document/settings.hpp"
#include "study/input/scenario/feasibility.hpp"
#include "study/input/scenario/limits.hpp"

namespace verbatim::study {
namespace {

constexpr std::uint64_t kVersion = 1;

Words rule_names() {
  Words names;
  for (const check::Rule& rule : check::kRules) names.push_back(rule.name);
  for (const check::Rule& rule : check::kCheckerRules) names.push_back(rule.name);
  return names;
}

void read_rules(Reader& reader, const Field& root) {
  const Field rules = root.section("rules", rule_names());
  for (const Field& rule : rules.entries()) {
    reader.scenario.rules[rule.node().key] = rule.one_of<check::Severity>({"off", "warn", "error"});
  }
}

void read_expectations(Scenario& scenario, const Field& root) {
  Words workloads;
  for (const Workload& workload : scenario.workloads) workloads.emplace_back(workload.name);
  for (const Field& item : root.list("expect")) {
    scenario.expectations.push_back(
        item.as([&](const std::string& text) { return parse_expectation(text, workloads, rule_names()); }));
  }
}

// The keys at the top go into their usual order, whichever were defaults.
void sort_keys(Node& root, const Words& order) {
  root.children.sort([&](const Node& a, const Node& b) {
    return std::ranges::find(order, a.key) < std::ranges::find(order, b.key);
  });
}

std::uint32_t read_index(const Field& field, std::string_view text, std::uint32_t count, const char* things) {
  try {
    return static_cast<std::uint32_t>(parse_integer(text, 0, count - 1));
  } catch (const ValueError&) {
    field.fail(fmt::format(
        "'{}' is out of range: the topology has {} {}. Use a number from 0 to {}, or a larger topology", text,
        count, things, count - 1));
  }
}

std::string text_of(const std::filesystem::path& file, const std::string& named_at, Snapshot* snapshot) {
  return snapshot != nullptr ? snapshot->text(file, named_at) : read_text_file(file, named_at);
}

}  // namespace

std::uint32_t Reader::rank(const Field& field, std::string_view text) const {
  return read_index(field, text, scenario.cluster.ranks(), scenario.cluster.host.gpus > 1 ? "GPUs" : "hosts");
}

std::uint32_t Reader::host(const Field& field) const {
  return read_index(field, field.text(), scenario.cluster.hosts(), "hosts");
}

Reader::File Reader::open(const Field& name) {
  const std::filesystem::path& path = scenario.files.emplace_back(name.path(folder));
  return {text_of(path, name.place(), snapshot), path};
}

void Reader::note_unused(const Field& parent, const Words& keys, const std::string& reason) {
  for (const std::string_view key : keys) {
    if (parent.has(key))
      scenario.notes.push_back(fmt::format("{}: unused, since {}", parent.get(key, {}).place(), reason));
  }
}

void Reader::note_foreign(const Field& parent, const Words& keys) {
  note_unused(parent, keys, fmt::format("the fabric is {}", info(scenario.cluster.switches.kind).key));
}

std::string_view Reader::read_kind(const Field& map, const std::map<std::string_view, Words>& keys,
                                   std::string_view fallback, std::string_view what) {
  Words kinds;
  Words all{"kind"};
  for (const auto& [kind, own] : keys) {
    kinds.push_back(kind);
    std::ranges::copy_if(own, std::back_inserter(all),
                         [&](std::string_view key) { return std::ranges::count(all, key) == 0; });
  }
  map.with_keys(all);
  const std::string_view kind =
      (fallback.empty() ? map.required("kind", kinds.back()) : map.get("kind", fallback)).choice(kinds);
  std::erase_if(
      all, [&](std::string_view key) { return key == "kind" || std::ranges::count(keys.at(kind), key) > 0; });
  note_unused(map, all, fmt::format("{} is {}", what, kind));
  return kind;
}

bool enabled(const Field& field, const Words& keys) {
  if (field.node().kind == Node::Kind::kScalar && !field.as(parse_boolean)) return false;
  expand(field.node());
  field.with_keys(keys);
  return true;
}

Scenario parse_scenario(const std::string& text, const std::filesystem::path& file,
                        const Overrides& overrides) {
  Scenario scenario;
  std::optional<SavedRun> repeated = parse_result(text, file);
  if (!repeated && text.size() > kLargestScenario) {
    throw InputError(
        file,
        fmt::format("a scenario is at most {} MiB. Put its flows or its topology in a file of their own",
                    kLargestScenario >> 20));
  }
  if (repeated) scenario.saved_options = std::move(repeated->options);
  const bool workloads_required = overrides.workloads_required && scenario.saved_options.command.empty();
  Node& tree = scenario.resolved = repeated ? std::move(repeated->scenario) : parse_yaml(text, file);
  const Field root(tree, "");
  root.entries();
  for (const std::string& setting : overrides.settings) apply_setting(tree, setting);
  if (overrides.seed) apply_setting(tree, fmt::format("seed={}", *overrides.seed));

  // First, because a later version may have keys that this one does not know.
  if (const Field version = root.get("version", "1"); version.integer(1, UINT32_MAX) != kVersion) {
    version.fail(fmt::format("this Verbatim reads scenarios of version {}. Use a newer one", kVersion));
  }
  const Words keys{"version", "seed",      "schedule", "checker", "fabric",   "host",  "overrides",
                   "nic",     "workloads", "faults",   "rules",   "variants", "expect"};
  root.with_keys(keys);
  scenario.seed = root.get("seed", "1").integer<std::uint64_t>(0, UINT64_MAX);
  scenario.cluster.hostile = root.get("schedule", "nominal").choice({"nominal", "hostile"}) == "hostile";
  scenario.checker = root.get("checker", "true").as(parse_boolean);

  Reader reader{scenario, absolute(file).parent_path(), overrides.snapshot};
  reader.read_host(root);
  reader.read_fabric(root.required("fabric", "{topology: {kind: star, hosts: 4}}"));
  reader.read_overrides(root);
  reader.read_nic(root);
  if (workloads_required) root.required("workloads", "[{pattern: incast, size: 2MB}]");
  for (const Field& workload : root.list("workloads")) reader.read_workload(workload);
  if (workloads_required && scenario.workloads.empty()) {
    root.get("workloads", {}).fail("the list is empty. Add a workload, such as {pattern: incast, size: 2MB}");
  }
  for (const Field& fault : root.list("faults")) reader.read_fault(fault);
  read_rules(reader, root);
  for (const Field& variant : root.get("variants", {}).entries()) variant.entries();
  read_expectations(scenario, root);
  if (overrides.runs_here && scenario.saved_options.command.empty()) {
    check_process_count(scenario);
    check_flows(scenario);
  }
  sort_keys(tree, keys);
  return scenario;
}

Scenario load_scenario(const std::filesystem::path& file, const Overrides& overrides) {
  return parse_scenario(text_of(file, "the scenario", overrides.snapshot), file, overrides);
}

}  // namespace verbatim::study
