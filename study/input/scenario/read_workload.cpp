// Reads one item of the scenario's `workloads` list. A workload is either a user's `command` or a built-in
// `pattern`. This file reads commands and the keys that all patterns share. The keys of each pattern are read
// in study/input/patterns/.
#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "study/input/limits.hpp"
#include "study/input/patterns/pattern.hpp"
#include "study/input/scenario/sections.hpp"

namespace verbatim::study {
namespace {

// A name appears in expectations and in the key paths of --set, so it must not be confused with their syntax.
bool is_valid_workload_name(const std::string& name) {
  const auto is_control = [](unsigned char letter) { return std::iscntrl(letter) != 0; };
  return !name.empty() && name != "findings" && name == trim(name) &&
         name.find_first_of(".=!<>") == std::string::npos && std::ranges::none_of(name, is_control);
}

std::string read_workload_name(const Scenario& scenario, const Field& workload) {
  const Field field = workload.get("name", fmt::format("workload{}", scenario.workloads.size()));
  const std::string& name = field.text();
  if (!is_valid_workload_name(name)) {
    field.fail(fmt::format(
        "'{}' cannot be used in expectations and settings. Choose a name without . = ! < or >", name));
  }
  if (std::ranges::count(scenario.workloads, name, &Workload::name) > 0)
    field.fail("another workload has this name. Rename one");
  return name;
}

// A variable that is listed with no value gets its value from Verbatim's own environment.
void read_program_environment(const Field& env, Program& program, std::vector<std::string>& notes) {
  // The message from entries() would quote the text, which may hold a secret.
  if (env.node().kind == Node::Kind::kScalar) env.fail("expected a map, written as {NAME: value}");
  for (const Field& variable : env.entries()) {
    const std::string& name = variable.node().key;
    if (name.empty() || has_substring(name, "="))
      env.fail("a variable's name is empty or contains '='. Write it as {NAME: value}");
    if (variable.node().kind != Node::Kind::kNull) {
      program.environment[name] = variable.text();
    } else if (const char* inherited = std::getenv(name.c_str())) {
      program.environment[name] = inherited;
      notes.push_back(variable.location() + ": its value is taken from the environment");
    } else {
      program.unset_variables.push_back(name);
    }
  }
}

Program read_program(ReadContext& context, const Field& field) {
  Program program;
  const Field command = field.get("command");
  for (const Field& word : command.items()) {
    // A program with a slash in its name is relative to the scenario. Any other is looked up on PATH.
    const bool is_program_path = program.command.empty() && has_substring(word.text(), "/");
    program.command.push_back(is_program_path ? word.as_path(context.folder).string() : word.text());
  }
  if (program.command.empty())
    command.fail("the command is empty. Write it as in [./my_app, --rank, \"{rank}\"]");
  program.ranks = context.read_rank_list(field.get("ranks", "all"));
  program.directory = field.get("cwd", ".").as_path(context.folder);
  read_program_environment(field.get("env"), program, context.scenario.notes);
  if (field.has("ptx")) {
    const Field ptx = field.get("ptx");
    const std::vector<Field> paths = ptx.node().kind == Node::Kind::kList ? ptx.items() : std::vector{ptx};
    for (const Field& path : paths) program.ptx_paths.push_back(path.as_path(context.folder));
  }
  return program;
}

const PatternKind& read_pattern_kind(const Field& field, const std::vector<PatternKind>& patterns) {
  Words names;
  for (const PatternKind& pattern : patterns) names.push_back(pattern.name);
  const bool lists_flows = field.has("flows") || field.has("file");
  const Field name = lists_flows ? field.get("pattern", "flows") : field.require("pattern", "incast");
  return patterns[name.as_choice_index(names)];
}

// `inside_hosts` chooses whether two GPUs of one host communicate over NVLink or through their NICs.
void read_inside_hosts(const PatternReader& reader, const PatternKind& pattern) {
  const auto& [context, field, workload] = reader;
  const machine::ClusterSpec& cluster = context.scenario.cluster;
  const machine::HostSpec& host = cluster.host;
  const bool has_nvlink = host.gpus > 1 && host.nvlink && host.peer_access && !cluster.nic.on_nvlink;
  if (!has_nvlink && !field.has("inside_hosts")) return;
  const Field choice = field.get("inside_hosts", pattern.prefers_nvlink ? "nvlink" : "nic");
  if (choice.as_choice({"nic", "nvlink"}) == "nic") return;
  if (has_nvlink) {
    workload.setting.nvlink_domain_size = host.gpus;
  } else {
    context.note_unused(field, {"inside_hosts"}, "the hosts have no NVLink of their own");
  }
}

void read_common_pattern_keys(const PatternReader& reader, const PatternKind& pattern) {
  const auto& [context, field, workload] = reader;
  const bool is_replay = pattern.name == "replay";
  workload.run_on =
      field.get("run_on", is_replay ? "model" : "gpu").as_enum<RunOn>({"gpu", "cpu", "model", "auto"});
  workload.setting.workload = static_cast<std::uint32_t>(context.scenario.workloads.size());
  workload.setting.start_ns = field.get("start", "0ns").as_nanoseconds();
  if (is_replay) {
    context.note_unused(field, {"class", "inside_hosts"},
                        "the recording gives each message's class and path");
    return;
  }
  workload.setting.priority = field.get("class", "3").as_integer<std::uint8_t>(0, kMaxFlowPriority);
  read_inside_hosts(reader, pattern);
}

// Leaves in workload.ranks the ranks that take part, sorted and without duplicates.
void normalize_workload_ranks(const PatternReader& reader) {
  Workload& workload = reader.workload;
  std::vector<bool> takes_part(reader.context.scenario.cluster.ranks());
  // A pattern with dependent steps has a script, which builds them later, and has listed its ranks. Any other
  // has a list of flows.
  if (workload.script) {
    for (const std::uint32_t rank : workload.ranks) takes_part[rank] = true;
  } else {
    if (workload.flows.empty()) reader.fail_without_flows();
    for (const workloads::Flow& flow : workload.flows) {
      takes_part[flow.source] = true;
      takes_part[flow.destination] = true;
    }
  }
  workload.ranks.clear();
  for (std::uint32_t rank = 0; rank < takes_part.size(); ++rank) {
    if (takes_part[rank]) workload.ranks.push_back(rank);
  }
}

// `after` names earlier workloads. Each rank finishes its own part of those before it starts this one. This
// also marks those workloads as awaited.
void read_predecessors(const PatternReader& reader) {
  if (!reader.field.has("after")) return;
  Workload& workload = reader.workload;
  std::vector<Workload>& earlier = reader.context.scenario.workloads;
  Words earlier_names;
  for (const Workload& other : earlier) earlier_names.emplace_back(other.name);
  const Field after = reader.field.get("after");
  const std::vector<Field> items =
      after.node().kind == Node::Kind::kScalar ? std::vector{after} : after.items();
  for (const Field& item : items) {
    const std::string& name = item.text();
    const auto predecessor = std::ranges::find(earlier, name, &Workload::name);
    if (predecessor == earlier.end()) {
      item.fail(fmt::format("no workload above this one is named '{}'. {}", name,
                            suggest_choices(name, earlier_names)));
    }
    if (predecessor->program || predecessor->run_on != workload.run_on)
      item.fail(
          fmt::format("'{}' runs in other processes. Name a built-in workload with the same run_on", name));
    const auto is_shared = [&](std::uint32_t rank) {
      return std::ranges::binary_search(predecessor->ranks, rank);
    };
    if (std::ranges::none_of(workload.ranks, is_shared)) {
      item.fail(
          fmt::format("a rank waits only for its own part of '{}', and none of these ranks has a part in it. "
                      "Give the two workloads ranks in common, or use `start`",
                      name));
    }
    predecessor->setting.is_awaited = true;
    workload.setting.after.push_back(predecessor->setting.workload);
  }
}

// Checks that the workload can end within the limit on simulated time, and records its earliest end for the
// workloads that come after it. Start times add up along a chain of `after`. `own_wait_ns` is how long this
// workload computes and waits once it has started.
void check_earliest_end(const PatternReader& reader, double own_wait_ns) {
  const auto& [context, field, workload] = reader;
  double predecessors_end_ns = 0;
  for (const std::uint32_t predecessor : workload.setting.after)
    predecessors_end_ns = std::max(predecessors_end_ns, context.earliest_end_ns[predecessor]);
  std::uint64_t last_start_ns = workload.setting.start_ns;
  for (const workloads::Flow& flow : workload.flows) last_start_ns = std::max(last_start_ns, flow.start_ns);
  const double end_ns = predecessors_end_ns + static_cast<double>(last_start_ns) + own_wait_ns;
  if (end_ns > kMaxWaitNs) {
    field.fail(
        "this workload computes and waits for over 24h, counting its start and the workloads that it comes "
        "after. Shorten them");
  }
  context.earliest_end_ns.resize(workload.setting.workload + 1);
  context.earliest_end_ns[workload.setting.workload] = end_ns;
}

void read_pattern_workload(const PatternReader& reader, const std::vector<PatternKind>& patterns,
                           const Words& all_pattern_keys) {
  ReadContext& context = reader.context;
  const PatternKind& pattern = read_pattern_kind(reader.field, patterns);
  Words unused_keys = all_pattern_keys;
  std::erase_if(unused_keys, [&](std::string_view key) { return is_one_of(key, pattern.keys); });
  context.note_unused(reader.field, unused_keys, fmt::format("the pattern is {}", pattern.name));

  read_common_pattern_keys(reader, pattern);
  const double earlier_wait_ns = context.totals.wait_ns;
  pattern.read(reader);
  normalize_workload_ranks(reader);
  read_predecessors(reader);
  check_earliest_end(reader, context.totals.wait_ns - earlier_wait_ns);
}

}  // namespace

void read_workload(ReadContext& context, const Field& field) {
  const std::vector<PatternKind> patterns = all_patterns();
  const Words common_pattern_keys{"pattern", "run_on", "start", "class", "after", "inside_hosts"};
  const Words command_only_keys{"env", "cwd", "ptx"};
  Words all_pattern_keys;
  for (const PatternKind& pattern : patterns) append_new_keys(all_pattern_keys, pattern.keys);
  Words all_keys{"name", "command"};
  append_new_keys(all_keys, common_pattern_keys);
  append_new_keys(all_keys, all_pattern_keys);
  append_new_keys(all_keys, command_only_keys);
  field.check_keys(all_keys);

  Workload workload;
  workload.name = read_workload_name(context.scenario, field);
  workload.location = field.location();
  if (field.has("command")) {
    if (field.has("pattern"))
      field.fail("the workload has both 'command' and 'pattern'. Make them two workloads");
    Words unused_keys = all_pattern_keys;
    std::erase(unused_keys, "ranks");
    append_new_keys(unused_keys, common_pattern_keys);
    context.note_unused(field, unused_keys, "the workload is a command");
    workload.program = read_program(context, field);
  } else {
    context.note_unused(field, command_only_keys, "the workload is not a command");
    read_pattern_workload({.context = context, .field = field, .workload = workload}, patterns,
                          all_pattern_keys);
  }
  context.scenario.workloads.push_back(std::move(workload));
}

}  // namespace verbatim::study
