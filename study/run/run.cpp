// Starts a scenario's workloads. Built-in ranks first set up their queues and wait at a gate; then the gate
// opens, and the `model` ranks and the commands start at that same instant.
#include "study/run/run.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <list>

#include "emu/model/ranks.hpp"
#include "emu/supervisor/launch/real_gpu.hpp"
#include "study/input/document/secrets.hpp"
#include "study/run/session.hpp"
#include "study/run/setup/heap.hpp"
#include "workloads/job.hpp"

namespace verbatim::study {
namespace {

constexpr std::uint32_t kModelOwner = UINT32_MAX;

void check_gpu(const RunOptions& options, Result& result) {
  if (!options.real_gpu) return;
  const std::string refusal = supervisor::Installation().has_cuda() ? supervisor::refusal_of_real_gpu()
                                                                    : "this Verbatim was built without CUDA";
  if (!refusal.empty())
    throw CannotRun("--gpu real: " + refusal + ". Leave the flag out, for the virtual GPU");
  result.notes.emplace_back(
      "kernels run on a real GPU and in host memory: this tests their function, not their timing");
}

workloads::Job launch_ranks(Session& session, const FlowGroup& group, int gate, const RunOptions& options) {
  check_size(group);
  const auto ranks = ranks_of(group);
  const Descriptor file(checked(memfd_create("verbatim-job", MFD_CLOEXEC), "make the job file"));
  workloads::Job job(file.get(), group.traffic, session.scenario().transport);
  const bool on_real_gpu = options.real_gpu && group.run_on == RunOn::kGpu;
  const machine::HostSpec& host = session.cluster().host();
  for (std::size_t index = 0; const auto& [rank, workloads] : ranks) {
    std::string names;
    for (const std::size_t workload : workloads)
      names += (names.empty() ? "" : ", ") + session.scenario().workloads[workload].name;
    auto variables = rank_variables(index++, ranks.size(), rank % host.gpus, 0);
    variables["MASTER_ADDR"] = session.supervisor().directory() / name_of(group.run_on);
    variables[protocol::kHostVariable] = std::to_string(rank / host.gpus);
    if (!on_real_gpu) variables["CUDA_VISIBLE_DEVICES"] = variables["LOCAL_RANK"];
    variables["GDAKI_NET_DEVICES"] = fmt::format("mlx5_{}", host.nic_of_rank(rank) % host.nics);
    session.launch({.arguments = {supervisor::Installation().rank_program(), name_of(group.run_on),
                                  std::to_string(rank), std::to_string(file.get())},
                    .environment = std::move(variables),
                    .ptx = options.ptx,
                    .input = gate,
                    .inherited = file.get(),
                    .built_in = !on_real_gpu},
                   {names, std::nullopt}, rank);
  }
  return job;
}

void launch_program(Session& session, std::size_t index, const RunOptions& options) {
  const Workload& workload = session.scenario().workloads[index];
  const Descriptor nothing(checked(open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null"));
  for (std::size_t at = 0; supervisor::Command & command : commands_of(session.scenario(), workload)) {
    const std::uint32_t rank = workload.program->ranks[at++];
    command.ptx.insert(command.ptx.end(), options.ptx.begin(), options.ptx.end());
    for (const auto& places : {command.ptx, {command.directory}}) {
      for (const std::filesystem::path& place : places) {
        if (access(place.c_str(), R_OK) != 0)
          throw InputError(workload.place,
                           place.string() + " does not exist. Check the path, or build first");
      }
    }
    command.input = nothing.get();
    command.environment.try_emplace("MASTER_ADDR", "127.0.0.1");
    command.environment.try_emplace(protocol::kHostVariable,
                                    std::to_string(rank / session.cluster().host().gpus));
    try {
      session.launch(std::move(command), {workload.name, index}, rank);
    } catch (const supervisor::LaunchError& error) {
      throw InputError(
          workload.place,
          fmt::format("{}. Check the path, which is relative to the scenario, or build first", error.what()));
    }
  }
}

}  // namespace

Result run(const Scenario& scenario, const RunOptions& options) try {
  require_variables(scenario);
  Result result;
  check_gpu(options, result);
  std::vector<FlowGroup> groups = group_flows(scenario, result, RunOn::kGpu, !options.real_gpu);
  // The gate outlives the session, so that a run which fails early does not open it by accident.
  std::array<int, 2> ends{};
  checked(pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  const Descriptor gate(ends[0]);
  Descriptor latch(ends[1]);
  constexpr std::size_t kBytesPerHost = 48 << 10;  // under a permutation
  prefer_huge_pages(scenario.cluster.topology.hosts * kBytesPerHost);
  Session session(scenario, options);

  std::list<workloads::Job> jobs;
  std::optional<model::Ranks> models;
  for (FlowGroup& group : groups) {
    group.outcomes =
        group.run_on == RunOn::kModel
            ? models.emplace(session.cluster(), group.traffic, scenario.transport, kModelOwner).outcomes()
            : jobs.emplace_back(launch_ranks(session, group, gate.get(), options)).outcomes();
  }
  if (session.settle()) {
    for (std::size_t index = 0; index < scenario.workloads.size(); ++index) {
      if (scenario.workloads[index].program) launch_program(session, index, options);
    }
    latch = Descriptor();
    if (models) models->start();
    session.run(groups);
  }
  if (models) models->finish();
  return session.finish(std::move(result), groups);
} catch (const ClockOverflow& error) {
  throw InputError("the scenario", error.what());
}

Result exec(const Scenario& scenario, const std::vector<std::string>& command, const RunOptions& options,
            const std::filesystem::path& directory) try {
  // The scenario's own workloads keep their names, and measure nothing.
  Result result;
  check_gpu(options, result);
  for (const Workload& workload : scenario.workloads)
    result.workloads.push_back({workload.name, "command", {}});
  if (!scenario.workloads.empty())
    result.notes.emplace_back("the scenario's workloads are unused: the command takes their place");
  result.workloads.push_back({std::filesystem::path(command[0]).filename(), "command", {}});

  Session session(scenario, options, true);
  try {
    session.launch({.arguments = command, .directory = directory, .ptx = options.ptx, .foreground = true},
                   {result.workloads.back().name, scenario.workloads.size()}, 0);
  } catch (const supervisor::LaunchError& error) {
    throw CannotExecute(error.code() == ENOENT ? 127 : 126, error.what());
  }
  session.run({});
  const std::optional<int> status = session.supervisor().children().all()[0].status;
  if (status) result.command_status = WIFSIGNALED(*status) ? 128 + WTERMSIG(*status) : WEXITSTATUS(*status);
  return session.finish(std::move(result), {});
} catch (const ClockOverflow& error) {
  throw InputError(command[0], error.what());
}

}  // namespace verbatim::study
