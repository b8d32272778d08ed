// Starts a scenario's workloads, all at the same simulated instant. The processes that run the built-in
// workloads (`gpu` and `cpu` ranks) are launched first. They set up their queues and then block on reading a
// pipe, the start pipe. Closing the pipe releases them, and the `model` ranks, which live inside the
// simulator, and the users' commands start at that moment too.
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
#include "study/run/setup/huge_pages.hpp"
#include "study/run/simulation.hpp"
#include "workloads/job_file.hpp"

namespace verbatim::study {
namespace {

// The owner of an address space is normally the number of a job, which is a launched process with its
// descendants. `model` ranks have no process, and so get a number that no job has.
constexpr std::uint32_t kModelOwner = UINT32_MAX;
// Roughly the simulator's memory for each host under permutation traffic.
constexpr std::size_t kHeapBytesPerHost = 48 << 10;

// The exit statuses that a POSIX shell uses.
constexpr int kShellCannotExecute = 126;
constexpr int kShellNotFound = 127;
constexpr int kShellSignalBase = 128;

int to_shell_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? kShellSignalBase + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

void check_real_gpu(const RunOptions& options, Result& result) {
  if (!options.real_gpu) return;
  const std::string problem = supervisor::Installation().has_cuda() ? supervisor::why_real_gpu_is_unusable()
                                                                    : "this Verbatim was built without CUDA";
  if (!problem.empty())
    throw CannotRun("--gpu real: " + problem + ". Leave the flag out to use the virtual GPU");
  result.notes.emplace_back(
      "kernels run on a real GPU and use host memory, so this run tests their results but not their timing");
}

std::string join_workload_names(const Scenario& scenario, const std::set<std::size_t>& indexes) {
  std::string names;
  for (const std::size_t index : indexes) {
    if (!names.empty()) names += ", ";
    names += scenario.workloads[index].name;
  }
  return names;
}

// Launches one process for each rank of a `gpu` or `cpu` group. The processes read their plans, which list
// the steps that each must run, from the returned file, and write their outcomes to it.
workloads::JobFile launch_built_in_ranks(Simulation& simulation, const FlowGroup& group, int start_pipe,
                                         const RunOptions& options) {
  check_payload_fits_in_memory(group);
  const auto workloads_by_rank = map_ranks_to_workloads(group);
  const FileDescriptor job_file(
      throw_if_failed(memfd_create("verbatim-job", MFD_CLOEXEC), "make the job file"));
  workloads::JobFile job(job_file.get(), group.traffic, simulation.scenario().transport);
  const bool on_real_gpu = options.real_gpu && group.run_on == RunOn::kGpu;
  const machine::HostSpec& host = simulation.cluster().host_spec();
  std::size_t index = 0;
  for (const auto& [rank, workload_indexes] : workloads_by_rank) {
    auto variables = make_rank_environment(index++, workloads_by_rank.size(), rank % host.gpus, /*port=*/0);
    // The address is a path, so the ranks meet at a Unix socket and need no port.
    variables["MASTER_ADDR"] = simulation.supervisor().directory() / run_on_name(group.run_on);
    variables[protocol::kHostVariable] = std::to_string(rank / host.gpus);
    if (!on_real_gpu) variables["CUDA_VISIBLE_DEVICES"] = variables["LOCAL_RANK"];
    variables["GDAKI_NET_DEVICES"] = fmt::format("mlx5_{}", host.nic_of_rank(rank) % host.nics);
    simulation.launch({.arguments = {supervisor::Installation().rank_program(), run_on_name(group.run_on),
                                     std::to_string(rank), std::to_string(job_file.get())},
                       .environment = std::move(variables),
                       .ptx_folders = options.ptx_paths,
                       .stdin_descriptor = start_pipe,
                       .inherited_descriptor = job_file.get(),
                       // The simulator cannot see a rank wait for a real GPU, so it treats such a rank like a
                       // user's program.
                       .is_built_in = !on_real_gpu},
                      {.workload_name = join_workload_names(simulation.scenario(), workload_indexes)}, rank);
  }
  return job;
}

void require_readable_path(const Workload& workload, const std::filesystem::path& path) {
  if (access(path.c_str(), R_OK) != 0)
    throw InputError(workload.location, path.string() + " does not exist. Check the path, or build first");
}

// Launches a user's command once for each of its ranks.
void launch_user_command(Simulation& simulation, std::size_t workload_index, const RunOptions& options) {
  const Workload& workload = simulation.scenario().workloads[workload_index];
  const FileDescriptor dev_null(throw_if_failed(open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null"));
  std::vector<supervisor::Command> commands = make_rank_commands(simulation.scenario(), workload);
  for (std::size_t i = 0; i < commands.size(); ++i) {
    supervisor::Command& command = commands[i];
    const std::uint32_t rank = workload.program->ranks[i];
    command.ptx_folders.insert(command.ptx_folders.end(), options.ptx_paths.begin(), options.ptx_paths.end());
    for (const std::filesystem::path& path : command.ptx_folders) require_readable_path(workload, path);
    require_readable_path(workload, command.directory);
    command.stdin_descriptor = dev_null.get();
    command.environment.try_emplace("MASTER_ADDR", "127.0.0.1");
    command.environment.try_emplace(protocol::kHostVariable,
                                    std::to_string(rank / simulation.cluster().host_spec().gpus));
    try {
      simulation.launch(std::move(command),
                        {.workload_name = workload.name, .command_workload = workload_index}, rank);
    } catch (const supervisor::LaunchError& error) {
      throw InputError(
          workload.location,
          fmt::format("{}. Check the path, which is relative to the scenario, or build first", error.what()));
    }
  }
}

}  // namespace

Result run(const Scenario& scenario, const RunOptions& options) try {
  check_inherited_variables(scenario);
  Result result;
  check_real_gpu(options, result);
  std::vector<FlowGroup> groups =
      build_flow_groups(scenario, result, RunOn::kGpu, /*has_nvlink=*/!options.real_gpu);

  // The pipe must outlive the simulation. Otherwise an early failure would close it and release the ranks.
  std::array<int, 2> start_pipe{};
  throw_if_failed(pipe2(start_pipe.data(), O_CLOEXEC), "make a pipe");
  const FileDescriptor start_reader(start_pipe[0]);
  FileDescriptor start_writer(start_pipe[1]);
  prefer_huge_pages(scenario.cluster.topology.hosts * kHeapBytesPerHost);
  Simulation simulation(scenario, options, Simulation::Mode::kScenarioWorkloads);

  std::list<workloads::JobFile> jobs;
  std::optional<model::Ranks> model_ranks;
  for (FlowGroup& group : groups) {
    if (group.run_on == RunOn::kModel) {
      model_ranks.emplace(simulation.cluster(), group.traffic, scenario.transport, kModelOwner);
      group.outcomes = model_ranks->outcomes();
    } else {
      jobs.push_back(launch_built_in_ranks(simulation, group, start_reader.get(), options));
      group.outcomes = jobs.back().outcomes();
    }
  }
  if (simulation.run_setup()) {
    for (std::size_t i = 0; i < scenario.workloads.size(); ++i) {
      if (scenario.workloads[i].program) launch_user_command(simulation, i, options);
    }
    start_writer = FileDescriptor();  // Closes the pipe.
    if (model_ranks) model_ranks->start();
    simulation.run_workloads(groups);
  }
  if (model_ranks) model_ranks->finish();
  return simulation.finish(std::move(result), groups);
} catch (const ClockOverflow& error) {
  throw InputError("the scenario", error.what());
}

Result exec(const Scenario& scenario, const std::vector<std::string>& command, const RunOptions& options,
            const std::filesystem::path& directory) try {
  Result result;
  check_real_gpu(options, result);
  // The scenario's workloads do not run, but they stay in the result because expectations may name them.
  for (const Workload& workload : scenario.workloads)
    result.workloads.push_back({.name = workload.name, .run_on = "command", .metrics = {}});
  if (!scenario.workloads.empty())
    result.notes.emplace_back("the scenario's workloads are unused: the command takes their place");
  const std::string name = std::filesystem::path(command[0]).filename();
  result.workloads.push_back({.name = name, .run_on = "command", .metrics = {}});

  Simulation simulation(scenario, options, Simulation::Mode::kSingleCommand);
  try {
    simulation.launch({.arguments = command,
                       .directory = directory,
                       .ptx_folders = options.ptx_paths,
                       .is_foreground = true},
                      {.workload_name = name, .command_workload = scenario.workloads.size()}, /*rank=*/0);
  } catch (const supervisor::LaunchError& error) {
    throw CannotExecute(error.code() == ENOENT ? kShellNotFound : kShellCannotExecute, error.what());
  }
  simulation.run_workloads(/*groups=*/{});
  const std::optional<int> wait_status = simulation.supervisor().children().all()[0].status;
  if (wait_status) result.command_status = to_shell_status(*wait_status);
  return simulation.finish(std::move(result), /*groups=*/{});
} catch (const ClockOverflow& error) {
  throw InputError(command[0], error.what());
}

}  // namespace verbatim::study
