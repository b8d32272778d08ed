#include "study/run/setup/rank_assignment.hpp"

#include <fmt/core.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <cstring>

#include "emu/sim/file_descriptor.hpp"
#include "emu/supervisor/launch/installation.hpp"
#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

using StringMap = std::map<std::string, std::string>;

// Resolves `run_on: auto`, and refuses `run_on: gpu` in a build without CUDA.
RunOn resolve_run_on(const Workload& workload, RunOn auto_choice, std::vector<std::string>& notes) {
  if (workload.run_on == RunOn::kCpu || workload.run_on == RunOn::kModel) return workload.run_on;
  if (supervisor::Installation().has_cuda())
    return workload.run_on == RunOn::kAuto ? auto_choice : RunOn::kGpu;
  if (workload.run_on == RunOn::kGpu) {
    throw CannotRun(
        workload.location +
        ": `run_on: gpu` needs CUDA, and this Verbatim was built without it. Put nvcc, micromamba "
        "or conda on PATH and build again; or use `run_on: cpu` or `auto`");
  }
  notes.push_back(workload.name + " runs on cpu, because this Verbatim was built without CUDA");
  return RunOn::kCpu;
}

std::string fill_placeholders(std::string text, const StringMap& values) {
  for (const auto& [placeholder, value] : values) {
    std::size_t position = text.find(placeholder);
    while (position != std::string::npos) {
      text.replace(position, placeholder.size(), value);
      position = text.find(placeholder, position + value.size());
    }
  }
  return text;
}

// Binding to port 0 makes Linux choose an unused port.
std::uint16_t find_free_tcp_port() {
  const FileDescriptor probe(
      throw_if_failed(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket"));
  sockaddr_in address{
      .sin_family = AF_INET, .sin_port = 0, .sin_addr = {htonl(INADDR_LOOPBACK)}, .sin_zero = {}};
  socklen_t size = sizeof address;
  throw_if_failed(bind(probe.get(), reinterpret_cast<sockaddr*>(&address), size),
                  "find a free port on the loopback interface");
  getsockname(probe.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin_port);
}

}  // namespace

const char* run_on_name(RunOn run_on) {
  return std::array{"gpu", "cpu", "model"}.at(static_cast<std::size_t>(run_on));
}

std::vector<FlowGroup> build_flow_groups(const Scenario& scenario, Result& result, RunOn auto_choice,
                                         bool has_nvlink) {
  std::vector<FlowGroup> groups;
  std::map<RunOn, workloads::Builder> builders;
  for (const Workload& workload : scenario.workloads) {
    result.workloads.push_back({.name = workload.name, .run_on = "command", .metrics = {}});
    if (workload.program) continue;
    const RunOn run_on = resolve_run_on(workload, auto_choice, result.notes);
    result.workloads.back().run_on = run_on_name(run_on);

    const bool moves_payload = run_on != RunOn::kModel;
    const auto [builder, is_new] = builders.try_emplace(run_on, moves_payload);
    if (is_new) groups.push_back({.run_on = run_on});
    if (run_on == RunOn::kCpu && workload.setting.nvlink_domain_size > 1)
      result.notes.push_back(workload.name +
                             " uses NICs inside hosts too, because host threads have no NVLink");
    const bool can_use_nvlink = run_on == RunOn::kModel || (run_on == RunOn::kGpu && has_nvlink);
    workload.add_to(builder->second, can_use_nvlink);
  }
  for (FlowGroup& group : groups) group.traffic = std::move(builders.at(group.run_on)).finish();
  return groups;
}

std::map<std::uint32_t, std::set<std::size_t>> map_ranks_to_workloads(const FlowGroup& group) {
  std::map<std::uint32_t, std::set<std::size_t>> workloads_by_rank;
  for (std::size_t i = 0; i < group.traffic.flows.size(); ++i) {
    const workloads::Flow& flow = group.traffic.flows[i];
    workloads_by_rank[flow.source].insert(group.traffic.workload_of_flow[i]);
    workloads_by_rank[flow.destination].insert(group.traffic.workload_of_flow[i]);
  }
  for (const workloads::WorkloadPart& part : group.traffic.parts)
    workloads_by_rank[part.rank].insert(part.workload);
  return workloads_by_rank;
}

// Without this check, Linux's out-of-memory killer would end the run with no explanation.
void check_payload_fits_in_memory(const FlowGroup& group) {
  double payload_bytes = 0;
  for (const auto& [rank, plan] : group.traffic.plans)
    payload_bytes += static_cast<double>(plan.memory_bytes);
  const double memory_bytes =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  if (payload_bytes <= memory_bytes) return;
  throw CannotRun(fmt::format(
      "`run_on: {}` would need {} of payload, and this machine has {} of memory. Use `run_on: model`",
      run_on_name(group.run_on), format_size(payload_bytes), format_size(memory_bytes)));
}

StringMap make_rank_environment(std::size_t rank, std::size_t world_size, std::uint32_t local_rank,
                                std::uint16_t port) {
  return {{"RANK", std::to_string(rank)},
          {"WORLD_SIZE", std::to_string(world_size)},
          {"LOCAL_RANK", std::to_string(local_rank)},
          {"MASTER_PORT", std::to_string(port)}};
}

std::vector<supervisor::Command> make_rank_commands(const Scenario& scenario, const Workload& workload) {
  const Program& program = *workload.program;
  const std::uint16_t port = find_free_tcp_port();
  std::vector<supervisor::Command> commands;
  // The program numbers its own ranks from 0, whichever ranks of the cluster it runs on.
  for (std::size_t i = 0; i < program.ranks.size(); ++i) {
    const std::uint32_t local_rank = program.ranks[i] % scenario.cluster.host.gpus;
    const StringMap placeholders{{"{rank}", std::to_string(i)},
                                 {"{ranks}", std::to_string(program.ranks.size())},
                                 {"{local_rank}", std::to_string(local_rank)},
                                 {"{port}", std::to_string(port)},
                                 {"{seed}", std::to_string(scenario.seed)}};
    supervisor::Command command{
        .arguments = {},
        .environment = make_rank_environment(i, program.ranks.size(), local_rank, port),
        .directory = program.directory,
        .ptx_folders = program.ptx_paths};
    for (const std::string& argument : program.command)
      command.arguments.push_back(fill_placeholders(argument, placeholders));
    for (const auto& [name, value] : program.environment)
      command.environment[name] = fill_placeholders(value, placeholders);
    commands.push_back(std::move(command));
  }
  return commands;
}

std::string describe_wait_status(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return fmt::format("exited with status {}", WEXITSTATUS(wait_status));
  const int signal = WTERMSIG(wait_status);
  const char* abbreviation = sigabbrev_np(signal);  // Null for a real-time signal.
  return fmt::format("was killed by signal {} (SIG{})", signal,
                     abbreviation != nullptr ? abbreviation : "RT");
}

}  // namespace verbatim::study
