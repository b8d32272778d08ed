// Starts a scenario's workloads. Built-in ranks first set up their queues and wait at a gate; then the gate
// opens, and the `model` ranks and the commands start at that same instant.
#include "study/run/run.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <netinet/in.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <list>
#include <set>

#include "emu/model/ranks.hpp"
#include "study/input/quantity.hpp"
#include "study/run/session.hpp"
#include "workloads/job.hpp"

namespace verbatim::study {
namespace {

using process::checked;
using process::Descriptor;
using Variables = std::map<std::string, std::string>;

constexpr std::array<const char*, 3> kModeNames{"gpu", "cpu", "model"};
constexpr std::uint32_t kModelOwner = UINT32_MAX;
constexpr std::size_t kMostProcesses = 1024;

const char* name_of(RunOn mode) { return kModeNames.at(static_cast<std::size_t>(mode)); }

RunOn resolve_mode(const Workload& workload, Result& result) {
  if (workload.run_on == RunOn::kCpu || workload.run_on == RunOn::kModel) return workload.run_on;
  if (process::Installation().has_cuda()) return RunOn::kGpu;
  if (workload.run_on == RunOn::kGpu) {
    throw CannotRun(
        workload.place +
        ": `run_on: gpu` needs CUDA, and this Verbatim was built without it. Put nvcc, micromamba "
        "or conda on PATH and build again; or use `run_on: cpu` or `auto`");
  }
  result.notes.push_back(workload.name + " runs on cpu, because this Verbatim was built without CUDA");
  return RunOn::kCpu;
}

std::vector<FlowGroup> group_flows(const Scenario& scenario, Result& result) {
  std::vector<FlowGroup> groups;
  for (std::size_t index = 0; index < scenario.workloads.size(); ++index) {
    const Workload& workload = scenario.workloads[index];
    result.workloads.push_back({workload.name, "command", {}});
    if (workload.program) continue;
    const RunOn mode = resolve_mode(workload, result);
    result.workloads.back().run_on = name_of(mode);
    auto group = std::ranges::find(groups, mode, &FlowGroup::run_on);
    if (group == groups.end()) group = groups.insert(group, {mode});
    group->flows.insert(group->flows.end(), workload.flows.begin(), workload.flows.end());
    group->workloads.resize(group->flows.size(), index);
  }
  return groups;
}

Variables rank_variables(std::size_t index, std::size_t count, std::uint32_t rank,
                         const machine::HostSpec& host, const std::string& address, std::uint16_t port) {
  return {{"RANK", std::to_string(index)},
          {"WORLD_SIZE", std::to_string(count)},
          {"LOCAL_RANK", std::to_string(rank % host.gpus)},
          {"MASTER_ADDR", address},
          {"MASTER_PORT", std::to_string(port)},
          {protocol::kHostVariable, std::to_string(rank / host.gpus)}};
}

// Better a refusal than the kernel's out-of-memory killer.
void check_size(const FlowGroup& group, std::size_t ranks) {
  double bytes = 0;
  for (const workloads::Flow& flow : group.flows) bytes += 2 * static_cast<double>(flow.bytes);
  const double memory =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  if (bytes <= memory && ranks <= kMostProcesses) return;
  throw CannotRun(
      fmt::format("`run_on: {}` would need {} processes and {} of payload; the limits are {} and this "
                  "machine's {}. Use `run_on: model`",
                  name_of(group.run_on), ranks, show_size(bytes), kMostProcesses, show_size(memory)));
}

workloads::Job launch_ranks(Session& session, const FlowGroup& group, int gate, const RunOptions& options) {
  std::map<std::uint32_t, std::set<std::size_t>> ranks;
  for (std::size_t index = 0; index < group.flows.size(); ++index) {
    for (const std::uint32_t rank : {group.flows[index].source, group.flows[index].destination})
      ranks[rank].insert(group.workloads[index]);
  }
  check_size(group, ranks.size());
  const Descriptor file(checked(memfd_create("verbatim-job", MFD_CLOEXEC), "make the job file"));
  workloads::Job job(file.get(), group.flows, session.scenario().transport);
  const std::string meeting = session.supervisor().directory() / name_of(group.run_on);
  for (std::size_t index = 0; const auto& [rank, workloads] : ranks) {
    std::string names;
    for (const std::size_t workload : workloads)
      names += (names.empty() ? "" : ", ") + session.scenario().workloads[workload].name;
    const machine::HostSpec& host = session.cluster().host();
    Variables variables = rank_variables(index++, ranks.size(), rank, host, meeting, 0);
    variables["CUDA_VISIBLE_DEVICES"] = variables["LOCAL_RANK"];
    variables["GDAKI_NET_DEVICES"] = fmt::format("mlx5_{}", host.nic_of_rank(rank) % host.nics);
    session.launch({.arguments = {process::Installation().rank_program(), name_of(group.run_on),
                                  std::to_string(rank), std::to_string(file.get())},
                    .environment = std::move(variables),
                    .ptx = options.ptx,
                    .input = gate,
                    .inherited = file.get(),
                    .built_in = true},
                   {names, std::nullopt}, rank);
  }
  return job;
}

std::uint16_t free_port() {
  const Descriptor probe(checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket"));
  sockaddr_in address{
      .sin_family = AF_INET, .sin_port = 0, .sin_addr = {htonl(INADDR_LOOPBACK)}, .sin_zero = {}};
  socklen_t size = sizeof address;
  checked(bind(probe.get(), reinterpret_cast<sockaddr*>(&address), size),
          "find a free port on the loopback interface");
  getsockname(probe.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin_port);
}

std::string substitute(std::string text, const Variables& values) {
  for (const auto& [name, value] : values) {
    for (std::size_t at = 0; (at = text.find(name, at)) != std::string::npos; at += value.size())
      text.replace(at, name.size(), value);
  }
  return text;
}

void launch_program(Session& session, std::size_t index, const Program& program, const RunOptions& options) {
  const Workload& workload = session.scenario().workloads[index];
  std::vector<std::filesystem::path> ptx = program.ptx;
  ptx.insert(ptx.end(), options.ptx.begin(), options.ptx.end());
  for (const auto& places : {ptx, {program.directory}}) {
    for (const std::filesystem::path& place : places) {
      if (access(place.c_str(), R_OK) != 0)
        throw InputError(workload.place, place.string() + " does not exist. Check the path, or build first");
    }
  }
  const Descriptor nothing(checked(open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null"));
  const std::uint16_t port = free_port();
  const machine::HostSpec& host = session.cluster().host();
  for (std::size_t at = 0; at < program.ranks.size(); ++at) {
    const Variables values{{"{rank}", std::to_string(at)},
                           {"{ranks}", std::to_string(program.ranks.size())},
                           {"{local_rank}", std::to_string(program.ranks[at] % host.gpus)},
                           {"{port}", std::to_string(port)},
                           {"{seed}", std::to_string(session.scenario().seed)}};
    process::Command command{
        {},
        rank_variables(at, program.ranks.size(), program.ranks[at], host, "127.0.0.1", port),
        program.directory,
        ptx,
        nothing.get()};
    for (const std::string& word : program.command) command.arguments.push_back(substitute(word, values));
    for (const auto& [name, value] : program.environment)
      command.environment[name] = substitute(value, values);
    try {
      session.launch(std::move(command), {workload.name, index}, program.ranks[at]);
    } catch (const process::LaunchError& error) {
      throw InputError(
          workload.place,
          fmt::format("{}. Check the path, which is relative to the scenario, or build first", error.what()));
    }
  }
}

}  // namespace

Result run(const Scenario& scenario, const RunOptions& options) {
  Result result;
  std::vector<FlowGroup> groups = group_flows(scenario, result);
  // The gate outlives the session, so that a run which fails early does not open it by accident.
  std::array<int, 2> ends{};
  checked(pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  const Descriptor gate(ends[0]);
  Descriptor latch(ends[1]);
  Session session(scenario, options);

  std::list<workloads::Job> jobs;
  std::optional<model::Ranks> models;
  for (FlowGroup& group : groups) {
    group.outcomes =
        group.run_on == RunOn::kModel
            ? models.emplace(session.cluster(), group.flows, scenario.transport, kModelOwner).outcomes()
            : jobs.emplace_back(launch_ranks(session, group, gate.get(), options)).outcomes();
  }
  if (session.settle()) {
    for (std::size_t index = 0; index < scenario.workloads.size(); ++index) {
      if (const auto& program = scenario.workloads[index].program)
        launch_program(session, index, *program, options);
    }
    latch = Descriptor();
    if (models) models->start();
    session.run(groups);
  }
  return session.finish(std::move(result), groups);
}

Result exec(const Scenario& scenario, const std::vector<std::string>& command, const RunOptions& options) {
  // The scenario's own workloads keep their names, and measure nothing.
  Result result;
  for (const Workload& workload : scenario.workloads)
    result.workloads.push_back({workload.name, "command", {}});
  if (!scenario.workloads.empty())
    result.notes.emplace_back("the scenario's workloads are unused: the command takes their place");
  result.workloads.push_back({std::filesystem::path(command[0]).filename(), "command", {}});

  Session session(scenario, options, true);
  try {
    session.launch({.arguments = command, .ptx = options.ptx, .foreground = true},
                   {result.workloads.back().name, scenario.workloads.size()}, 0);
  } catch (const process::LaunchError& error) {
    throw CannotExecute(error.code() == ENOENT ? 127 : 126, error.what());
  }
  session.run({});
  const std::optional<int> status = session.supervisor().children().all()[0].status;
  if (status) result.command_status = WIFSIGNALED(*status) ? 128 + WTERMSIG(*status) : WEXITSTATUS(*status);
  if (status == 0 && !options.allow_idle && !session.supervisor().hardware_used()) {
    session.monitor().report(
        {check::rule::kIdle,
         "no process used a NIC or a GPU, so nothing was tested. If that is intended, pass --allow-idle"});
  }
  return session.finish(std::move(result), {});
}

}  // namespace verbatim::study
