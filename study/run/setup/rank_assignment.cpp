#include "study/run/setup/rank_assignment.hpp"

#include <fmt/core.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <cstring>

#include "emu/sim/descriptor.hpp"
#include "emu/supervisor/launch/installation.hpp"
#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

using Variables = std::map<std::string, std::string>;

RunOn resolve_mode(const Workload& workload, Result& result, RunOn usual) {
  if (workload.run_on == RunOn::kCpu || workload.run_on == RunOn::kModel) return workload.run_on;
  if (supervisor::Installation().has_cuda()) return workload.run_on == RunOn::kAuto ? usual : RunOn::kGpu;
  if (workload.run_on == RunOn::kGpu) {
    throw CannotRun(
        workload.place +
        ": `run_on: gpu` needs CUDA, and this Verbatim was built without it. Put nvcc, micromamba "
        "or conda on PATH and build again; or use `run_on: cpu` or `auto`");
  }
  result.notes.push_back(workload.name + " runs on cpu, because this Verbatim was built without CUDA");
  return RunOn::kCpu;
}

std::string substitute(std::string text, const Variables& values) {
  for (const auto& [name, value] : values) {
    for (std::size_t at = 0; (at = text.find(name, at)) != std::string::npos; at += value.size())
      text.replace(at, name.size(), value);
  }
  return text;
}

}  // namespace

const char* name_of(RunOn mode) {
  return std::array{"gpu", "cpu", "model"}.at(static_cast<std::size_t>(mode));
}

std::vector<FlowGroup> group_flows(const Scenario& scenario, Result& result, RunOn usual, bool has_nvlink) {
  std::vector<FlowGroup> groups;
  std::map<RunOn, workloads::Builder> builders;
  for (const Workload& workload : scenario.workloads) {
    result.workloads.push_back({workload.name, "command", {}});
    if (workload.program) continue;
    const RunOn mode = resolve_mode(workload, result, usual);
    result.workloads.back().run_on = name_of(mode);
    const auto [builder, added] = builders.try_emplace(mode, mode != RunOn::kModel);
    if (added) groups.push_back({mode});
    if (mode == RunOn::kCpu && workload.setting.nvlink_ranks > 1)
      result.notes.push_back(workload.name +
                             " uses NICs inside hosts too, because host threads have no NVLink");
    workload.add_to(builder->second, mode == RunOn::kModel || (mode == RunOn::kGpu && has_nvlink));
  }
  for (FlowGroup& group : groups) group.traffic = std::move(builders.at(group.run_on)).finish();
  return groups;
}

std::map<std::uint32_t, std::set<std::size_t>> ranks_of(const FlowGroup& group) {
  std::map<std::uint32_t, std::set<std::size_t>> ranks;
  for (std::size_t index = 0; const workloads::Flow& flow : group.traffic.flows) {
    for (const std::uint32_t rank : {flow.source, flow.destination})
      ranks[rank].insert(group.traffic.workloads[index]);
    ++index;
  }
  for (const workloads::Part& part : group.traffic.parts) ranks[part.rank].insert(part.workload);
  return ranks;
}

// Better a refusal than the kernel's out-of-memory killer.
void check_size(const FlowGroup& group) {
  double bytes = 0;
  for (const auto& [rank, plan] : group.traffic.plans) bytes += static_cast<double>(plan.bytes);
  const double memory =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  if (bytes <= memory) return;
  throw CannotRun(
      fmt::format("`run_on: {}` would need {} of payload, and this machine has {}. Use `run_on: model`",
                  name_of(group.run_on), show_size(bytes), show_size(memory)));
}

Variables rank_variables(std::size_t index, std::size_t count, std::uint32_t local_rank, std::uint16_t port) {
  return {{"RANK", std::to_string(index)},
          {"WORLD_SIZE", std::to_string(count)},
          {"LOCAL_RANK", std::to_string(local_rank)},
          {"MASTER_PORT", std::to_string(port)}};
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

std::vector<supervisor::Command> commands_of(const Scenario& scenario, const Workload& workload) {
  const Program& program = *workload.program;
  const std::uint16_t port = free_port();
  std::vector<supervisor::Command> commands;
  for (std::size_t at = 0; at < program.ranks.size(); ++at) {
    const std::uint32_t local_rank = program.ranks[at] % scenario.cluster.host.gpus;
    const Variables values{{"{rank}", std::to_string(at)},
                           {"{ranks}", std::to_string(program.ranks.size())},
                           {"{local_rank}", std::to_string(local_rank)},
                           {"{port}", std::to_string(port)},
                           {"{seed}", std::to_string(scenario.seed)}};
    supervisor::Command command{
        {}, rank_variables(at, program.ranks.size(), local_rank, port), program.directory, program.ptx};
    for (const std::string& word : program.command) command.arguments.push_back(substitute(word, values));
    for (const auto& [name, value] : program.environment)
      command.environment[name] = substitute(value, values);
    commands.push_back(std::move(command));
  }
  return commands;
}

std::string describe_end(int status) {
  if (!WIFSIGNALED(status)) return fmt::format("exited with status {}", WEXITSTATUS(status));
  const char* signal = sigabbrev_np(WTERMSIG(status));
  return fmt::format("was killed by signal {} (SIG{})", WTERMSIG(status), signal != nullptr ? signal : "RT");
}

}  // namespace verbatim::study
