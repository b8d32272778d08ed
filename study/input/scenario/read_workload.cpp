#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <numeric>

#include "emu/sim/random.hpp"
#include "study/input/scenario/limits.hpp"
#include "study/input/scenario/patterns.hpp"

namespace verbatim::study {
namespace {

void read_variables(const Field& env, Program& program, std::vector<std::string>& notes) {
  // The usual message would show the text, which may hold a secret.
  if (env.node().kind == Node::Kind::kScalar) env.fail("expected a map, written as {NAME: value}");
  for (const Field& variable : env.entries()) {
    const std::string& name = variable.node().key;
    if (name.empty() || name.find('=') != std::string::npos)
      env.fail("a variable's name is empty or holds '='. Write it as {NAME: value}");
    if (variable.node().kind != Node::Kind::kNull) {
      program.environment[name] = variable.text();
    } else if (const char* inherited = std::getenv(name.c_str())) {
      program.environment[name] = inherited;
      notes.push_back(variable.place() + ": its value is taken from the environment");
    } else {
      program.unset_variables.push_back(name);
    }
  }
}

Program read_program(const Reader& reader, const Field& field) {
  Program program;
  const Field command = field.get("command", {});
  for (const Field& word : command.items()) {
    // Unlike a bare name, which is looked up on PATH, a path is relative to the scenario.
    const bool is_path = program.command.empty() && word.text().find('/') != std::string::npos;
    program.command.push_back(is_path ? word.path(reader.folder).string() : word.text());
  }
  if (program.command.empty())
    command.fail("the command is empty. Write it as in [./my_app, --rank, \"{rank}\"]");
  program.ranks = reader.ranks(field.get("ranks", "all"));
  program.directory = field.get("cwd", ".").path(reader.folder);
  read_variables(field.get("env", {}), program, reader.scenario.notes);
  if (!field.has("ptx")) return program;
  const Field ptx = field.get("ptx", {});
  for (const Field& folder : ptx.node().kind == Node::Kind::kList ? ptx.items() : std::vector{ptx}) {
    program.ptx.push_back(folder.path(reader.folder));
  }
  return program;
}

std::string read_name(const Scenario& scenario, const Field& workload) {
  const Field field = workload.get("name", fmt::format("workload{}", scenario.workloads.size()));
  const std::string& name = field.text();
  if (name.empty() || name == "findings" || name != trim(name) ||
      name.find_first_of(".=!<>") != std::string::npos ||
      std::ranges::any_of(name, [](unsigned char letter) { return std::iscntrl(letter) != 0; })) {
    field.fail(fmt::format(
        "'{}' cannot be used in expectations and settings. Choose a name without . = ! < or >", name));
  }
  if (std::ranges::count(scenario.workloads, name, &Workload::name) > 0)
    field.fail("another workload has this name. Rename one");
  return name;
}

std::vector<PatternKind> all_patterns() {
  std::vector<PatternKind> patterns = flow_patterns();
  for (PatternKind& kind : job_patterns()) patterns.push_back(std::move(kind));
  return patterns;
}

void add_new(Words& words, const Words& more) {
  for (const std::string_view word : more) {
    if (std::ranges::count(words, word) == 0) words.push_back(word);
  }
}

void read_after(const Draft& draft) {
  if (!draft.field.has("after")) return;
  const Field after = draft.field.get("after", {});
  std::vector<Workload>& earlier = draft.reader.scenario.workloads;
  Words names;
  for (const Workload& workload : earlier) names.emplace_back(workload.name);
  for (const Field& name : after.node().kind == Node::Kind::kScalar ? std::vector{after} : after.items()) {
    const auto found = std::ranges::find(earlier, name.text(), &Workload::name);
    if (found == earlier.end())
      name.fail(fmt::format("no workload above this one is named '{}'. {}", name.text(),
                            suggest(name.text(), names)));
    if (found->program || found->run_on != draft.workload.run_on)
      name.fail(fmt::format("'{}' runs in other processes. Name a built-in workload with the same run_on",
                            name.text()));
    if (std::ranges::none_of(draft.workload.ranks, [&](std::uint32_t rank) {
          return std::ranges::binary_search(found->ranks, rank);
        }))
      name.fail(fmt::format(
          "a rank waits for its own part of '{}', and none has one. Give them ranks in common, or use start",
          name.text()));
    found->setting.awaited = true;
    draft.workload.setting.after.push_back(found->setting.workload);
  }
}

// `own_ns` is what the workload computes and waits between its start and its end.
void check_end(const Draft& draft, double own_ns) {
  const auto& [reader, field, workload] = draft;
  double after_ns = 0;
  for (const std::uint32_t earlier : workload.setting.after)
    after_ns = std::max(after_ns, reader.ends_ns[earlier]);
  std::uint64_t start_ns = workload.setting.start_ns;
  for (const workloads::Flow& flow : workload.flows) start_ns = std::max(start_ns, flow.start_ns);
  reader.ends_ns.resize(workload.setting.workload + 1);
  reader.ends_ns.back() = after_ns + static_cast<double>(start_ns) + own_ns;
  if (reader.ends_ns.back() > kMaxWaitNs)
    field.fail("with its start and those before it, it computes and waits for over 24h. Shorten them");
}

void read_pattern(const Draft& draft, const std::vector<PatternKind>& patterns, Words foreign) {
  const auto& [reader, field, workload] = draft;
  Words names;
  for (const PatternKind& kind : patterns) names.push_back(kind.name);
  const PatternKind& kind =
      patterns[(field.has("flows") || field.has("file") ? field.get("pattern", "flows")
                                                        : field.required("pattern", "incast"))
                   .one_of<std::size_t>(names)];
  std::erase_if(foreign, [&](std::string_view key) { return std::ranges::count(kind.keys, key) > 0; });
  reader.note_unused(field, foreign, fmt::format("the pattern is {}", kind.name));
  workload.run_on = field.get("run_on", kind.name == "replay" ? "model" : "gpu")
                        .one_of<RunOn>({"gpu", "cpu", "model", "auto"});
  workload.setting.workload = static_cast<std::uint32_t>(reader.scenario.workloads.size());
  workload.setting.start_ns = field.get("start", "0ns").time_ns();
  if (kind.name == "replay") {
    reader.note_unused(field, {"class", "inside_hosts"}, "the recording says how each message went");
  } else {
    workload.setting.priority = field.get("class", "3").integer<std::uint8_t>(0, 7);
    const machine::HostSpec& host = reader.scenario.cluster.host;
    const bool has_nvlink =
        host.gpus > 1 && host.nvlink && host.peer_access && !reader.scenario.cluster.nic.on_nvlink;
    if ((has_nvlink || field.has("inside_hosts")) &&
        field.get("inside_hosts", kind.prefers_nvlink ? "nvlink" : "nic").choice({"nic", "nvlink"}) ==
            "nvlink") {
      workload.setting.nvlink_ranks = has_nvlink ? host.gpus : 1;
      if (!has_nvlink) reader.note_unused(field, {"inside_hosts"}, "the hosts have no NVLink of their own");
    }
  }
  const double earlier_ns = reader.time_ns;
  kind.read(draft);
  if (!workload.script) {
    if (workload.flows.empty()) field.fail("it has no flows. Give it two ranks or more");
    workload.ranks.clear();
    for (const workloads::Flow& flow : workload.flows)
      workload.ranks.insert(workload.ranks.end(), {flow.source, flow.destination});
  }
  std::vector<bool> takes_part(reader.scenario.cluster.ranks());
  for (const std::uint32_t rank : std::exchange(workload.ranks, {})) takes_part[rank] = true;
  for (std::uint32_t rank = 0; rank < takes_part.size(); ++rank) {
    if (takes_part[rank]) workload.ranks.push_back(rank);
  }
  read_after(draft);
  check_end(draft, reader.time_ns - earlier_ns);
}

}  // namespace

std::vector<std::uint32_t> Reader::ranks(const Field& field) const {
  std::vector<std::uint32_t> ranks(scenario.cluster.ranks());
  std::iota(ranks.begin(), ranks.end(), 0);
  if (same_word(field.node().text, "all")) return ranks;
  std::vector<bool> seen(ranks.size());
  ranks.clear();
  // A lone number could be a count.
  for (const Field& item :
       field.node().text.find("..") != std::string::npos ? std::vector{field} : field.items()) {
    const std::string& text = item.text();
    const std::size_t dots = text.find("..");
    const std::uint32_t first = rank(item, text.substr(0, dots));
    const std::uint32_t last = dots == std::string::npos ? first : rank(item, text.substr(dots + 2));
    if (last < first) item.fail(fmt::format("the range runs backwards. Write {}..{}", last, first));
    for (std::uint32_t each = first; each <= last; ++each) {
      if (seen[each]) item.fail(fmt::format("rank {} is listed twice. Remove one", each));
      seen[each] = true;
      ranks.push_back(each);
    }
  }
  if (ranks.empty()) field.fail("the list is empty. Name some ranks, or remove the key to use all");
  return ranks;
}

std::vector<std::uint32_t> Draft::ranks(std::size_t least) const {
  workload.ranks = reader.ranks(field.get("ranks", "all"));
  if (workload.ranks.size() < least) field.fail("it has no flows. Give it two ranks or more");
  return workload.ranks;
}

workloads::Flow Draft::shape() const {
  return {.start_ns = workload.setting.start_ns, .priority = workload.setting.priority};
}

std::uint64_t Draft::seed() const {
  return sim::mix(reader.scenario.seed) + reader.scenario.workloads.size();
}

std::uint32_t Draft::repeat() const { return workload.repeat = field.get("repeat", "1").integer(1, 1 << 20); }

workloads::Placement Draft::placement() const {
  return field.get("placement", "packed").one_of<workloads::Placement>({"packed", "strided"});
}

std::vector<std::vector<std::uint32_t>> Draft::groups() const {
  const std::vector<std::uint32_t> all = ranks();
  const Field groups = field.get("groups", "1");
  const std::size_t count = groups.integer(1, all.size() / 2);
  if (all.size() % count != 0)
    groups.fail(fmt::format("it does not divide the {} ranks. Use a number that does", all.size()));
  return split(all, count, placement());
}

void Draft::count(double flows, double messages) const {
  reader.flows += flows;
  reader.messages += messages;
  if (reader.flows > kMostFlows)
    field.fail(fmt::format("this makes {:.0f} flows in all, and the most is {}. Use fewer ranks or flows",
                           reader.flows, kMostFlows));
  if (reader.messages > kMostMessages) {
    field.fail(
        fmt::format("this makes about {:.0f} messages in all, and the most is {}. Use fewer ranks, tokens or "
                    "repeats, or larger slices",
                    reader.messages, kMostMessages));
  }
}

void Draft::count_time(double time_ns) const {
  reader.time_ns += time_ns;
  if (reader.time_ns > kMaxWaitNs)
    field.fail("the workloads compute and wait for over 24h in all. Shorten them");
}

void Reader::read_workload(const Field& field) {
  const std::vector<PatternKind> patterns = all_patterns();
  const Words built_in_keys{"pattern", "run_on", "start", "class", "after", "inside_hosts"};
  const Words program_keys{"env", "cwd", "ptx"};
  Words pattern_keys;
  for (const PatternKind& kind : patterns) add_new(pattern_keys, kind.keys);
  Words keys{"name", "command"};
  for (const Words& more : {built_in_keys, pattern_keys, program_keys}) add_new(keys, more);
  field.with_keys(keys);

  Workload workload;
  workload.name = read_name(scenario, field);
  workload.place = field.place();
  if (field.has("command")) {
    if (field.has("pattern")) field.fail("it has both 'command' and 'pattern'. Make them two workloads");
    std::erase(pattern_keys, "ranks");
    add_new(pattern_keys, built_in_keys);
    note_unused(field, pattern_keys, "the workload is a command");
    workload.program = read_program(*this, field);
  } else {
    note_unused(field, program_keys, "the workload is not a command");
    read_pattern({*this, field, workload}, patterns, pattern_keys);
  }
  scenario.workloads.push_back(std::move(workload));
}

}  // namespace verbatim::study
