#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <set>

#include "emu/sim/random.hpp"
#include "study/input/limits.hpp"
#include "study/input/reader.hpp"
#include "workloads/patterns.hpp"

namespace verbatim::study {
namespace {

using workloads::Flow;

std::vector<std::uint32_t> read_ranks(const Reader& reader, const Field& workload) {
  const Field field = workload.get("ranks", "all");
  std::vector<std::uint32_t> ranks;
  if (field.node().text == "all") {
    ranks.resize(reader.scenario.cluster.ranks());
    std::iota(ranks.begin(), ranks.end(), 0);
    return ranks;
  }
  std::set<std::uint32_t> seen;
  for (const Field& item : field.items()) {
    ranks.push_back(reader.rank(item));
    if (!seen.insert(ranks.back()).second)
      item.fail(fmt::format("rank {} is listed twice. Remove one", ranks.back()));
  }
  if (ranks.empty()) field.fail("the list is empty. Name some ranks, or remove the key to use all");
  return ranks;
}

// The keys that a workload and each of its flows may have. Starts add up; the others replace.
Flow read_shape(const Field& field, Flow shape, bool size_required) {
  if (size_required || field.has("size")) {
    const Field size = field.required("size", "2MB");
    shape.bytes = size.size();
    if (shape.bytes > kLargestFlow) size.fail("a flow is at most 1TiB. Use several");
  }
  shape.start_ns += static_cast<std::uint64_t>(
      std::chrono::round<std::chrono::nanoseconds>(field.get("start", "0ns").time()).count());
  shape.priority = field.get("class", std::to_string(shape.priority)).integer<std::uint8_t>(0, 7);
  return shape;
}

std::vector<Flow> read_flow_file(Reader& reader, const Field& workload, const Field& name) {
  reader.note_unused(workload, {"size", "start", "class"}, "the flow file gives each flow's own");
  const std::filesystem::path file = name.path(reader.folder);
  return parse_hpcc_flows(read_file(file, name.place()), file, reader.file_hosts, reader.scenario.notes);
}

std::vector<Flow> read_flows(Reader& reader, const Field& workload) {
  if (workload.has("file")) {
    if (workload.has("flows")) workload.fail("it has both 'flows' and 'file'. Remove one");
    return read_flow_file(reader, workload, workload.get("file", {}));
  }
  const Field list = workload.required("flows", "[{src: 1, dst: 0, size: 2MB}]");
  if (list.has("file")) return read_flow_file(reader, workload, list.with_keys({"file"}).get("file", {}));
  const Flow shape = read_shape(workload, {}, false);
  std::vector<Flow> flows;
  for (const Field& item : list.items()) {
    Flow& flow = flows.emplace_back(shape);
    flow.source = reader.rank(item.with_keys({"src", "dst", "size", "start", "class"}).required("src", "1"));
    flow.destination = reader.rank(item.required("dst", "0"));
    flow = read_shape(item, flow, !workload.has("size"));
    if (flow.source == flow.destination)
      item.fail(fmt::format("src and dst are both {}. A flow joins two ranks", flow.source));
  }
  return flows;
}

std::vector<Flow> read_pattern(Reader& reader, const Field& field) {
  const std::string_view pattern =
      (field.has("flows") || field.has("file") ? field.get("pattern", "flows")
                                               : field.required("pattern", "incast"))
          .choice({"flows", "incast", "permutation", "all_to_all"}, {"replay"});
  const std::string reason = fmt::format("the pattern is {}", pattern);
  if (pattern != "incast") reader.note_unused(field, {"to"}, reason);
  reader.note_unused(field, pattern == "flows" ? Words{"ranks"} : Words{"flows", "file"}, reason);
  if (pattern == "flows") return read_flows(reader, field);
  const std::vector<std::uint32_t> ranks = read_ranks(reader, field);
  const Flow shape = read_shape(field, {}, true);
  if (pattern == "incast") return workloads::incast(ranks, reader.rank(field.get("to", "0")), shape);
  if (pattern == "all_to_all") {
    if (ranks.size() * (ranks.size() - 1) > kMostFlows)
      field.fail(fmt::format("{} ranks would make more than {} flows. List fewer", ranks.size(), kMostFlows));
    return workloads::all_to_all(ranks, shape);
  }
  return workloads::permutation(ranks, sim::mix(reader.scenario.seed) + reader.scenario.workloads.size(),
                                shape);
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
  program.ranks = read_ranks(reader, field);
  program.directory = field.get("cwd", ".").path(reader.folder);
  for (const Field& variable : field.get("env", {}).entries())
    program.environment[variable.node().key] = variable.text();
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
  const auto plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '-' || letter >= 0x80;
  };
  if (name.empty() || name == "findings" || !std::ranges::all_of(name, plain)) {
    field.fail(
        fmt::format("'{}' cannot be used in expectations and settings. Use letters, digits, _ and -", name));
  }
  if (std::ranges::count(scenario.workloads, name, &Workload::name) > 0)
    field.fail("another workload has this name. Rename one");
  return name;
}

}  // namespace

void Reader::read_workload(const Field& field) {
  const Words pattern_keys{"pattern", "to", "size", "start", "class", "flows", "file"};
  const Words program_keys{"env", "cwd", "ptx"};
  Words keys{"name", "run_on", "ranks", "command"};
  for (const Words& more : {pattern_keys, program_keys}) keys.insert(keys.end(), more.begin(), more.end());
  field.with_keys(keys);

  Workload workload;
  workload.name = read_name(scenario, field);
  workload.place = field.place();
  if (field.has("command")) {
    if (field.has("pattern")) field.fail("it has both 'command' and 'pattern'. Make them two workloads");
    note_unused(field, pattern_keys, "the workload is a command");
    note_unused(field, {"run_on"}, "the workload is a command");
    workload.program = read_program(*this, field);
  } else {
    note_unused(field, program_keys, "the workload is not a command");
    workload.flows = read_pattern(*this, field);
    if (workload.flows.empty()) field.fail("it has no flows. Give it two ranks or more");
    const Words modes{"gpu", "cpu", "model", "auto"};
    workload.run_on = static_cast<RunOn>(std::ranges::find(modes, field.get("run_on", "gpu").choice(modes)) -
                                         modes.begin());
  }
  scenario.workloads.push_back(std::move(workload));
}

}  // namespace verbatim::study
