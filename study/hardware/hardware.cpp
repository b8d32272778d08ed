// A "slot" is one process that the launcher starts, for one rank of the scenario that has work. The "job
// file" carries the ranks' plans to those processes, and their outcomes back. Both are defined in workloads/,
// in rank_protocol.hpp and job_file.hpp.
#include "study/hardware/hardware.hpp"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>

#include "study/hardware/launch.hpp"
#include "study/hardware/measure.hpp"
#include "study/input/document/secrets.hpp"
#include "study/run/results/verdict.hpp"

namespace verbatim::study {
namespace {

using workloads::RankReport;
using workloads::Slot;

void check_runnable_on_hardware(const Scenario& scenario) {
  if (!scenario.faults.empty())
    throw InputError(scenario.faults[0].location,
                     "faults cannot be injected into hardware. Add --set 'faults=[]'");
  for (const Workload& workload : scenario.workloads) {
    if (!workload.program && workload.run_on == RunOn::kModel) {
      throw InputError(workload.location,
                       fmt::format("`run_on: model` exists only in the simulator. Add --set "
                                   "workloads.{}.run_on=gpu, or cpu",
                                   workload.name));
    }
  }
}

// Builds the traffic of all built-in workloads, and adds an entry for every workload to `result`. A FlowGroup
// holds the workloads that have the same `run_on`. On hardware each rank is one process, so there can be only
// one group.
FlowGroup build_single_group(const Scenario& scenario, Result& result, RunOn auto_mode) {
  std::vector<FlowGroup> groups = build_flow_groups(scenario, result, auto_mode, /*has_nvlink=*/true);
  if (groups.size() > 1)
    throw InputError("--on hardware",
                     "some workloads run on gpu and some on cpu. Give them all the same `run_on`");
  FlowGroup group = groups.empty() ? FlowGroup{RunOn::kCpu} : std::move(groups[0]);
  for (std::size_t index = 0; index < group.traffic.flows.size(); ++index) {
    if (group.traffic.flows[index].path == workloads::Path::kSwitch) {
      throw InputError(scenario.workloads[group.traffic.workload_of_flow[index]].location,
                       "only emulated switches can reduce data. Choose another algorithm");
    }
  }
  return group;
}

// Returns a slot for each rank that has work, in order of rank.
std::vector<Slot> make_slots(const Scenario& scenario, const FlowGroup& group) {
  std::set<std::uint32_t> ranks;
  for (const auto& [rank, workloads] : map_ranks_to_workloads(group)) ranks.insert(rank);
  for (const Workload& workload : scenario.workloads) {
    if (workload.program) ranks.insert(workload.program->ranks.begin(), workload.program->ranks.end());
  }
  if (ranks.empty())
    throw InputError("--on hardware", "the workloads give no rank anything to do. Add a flow");
  const machine::HostSpec& host = scenario.cluster.host;
  std::vector<Slot> slots;
  slots.reserve(ranks.size());
  for (const std::uint32_t rank : ranks)
    slots.push_back({.rank = rank, .nic = host.nic_of_rank(rank) % host.nics, .host = {}, .commands = {}});
  return slots;
}

void assign_user_commands(const Scenario& scenario, std::vector<Slot>& slots) {
  const auto slot_of = [&](std::uint32_t rank) {
    return static_cast<std::uint32_t>(std::ranges::lower_bound(slots, rank, {}, &Slot::rank) - slots.begin());
  };
  for (std::uint32_t index = 0; index < scenario.workloads.size(); ++index) {
    const Workload& workload = scenario.workloads[index];
    if (!workload.program) continue;
    const std::vector<std::uint32_t>& ranks = workload.program->ranks;
    const std::vector<supervisor::Command> commands = make_rank_commands(scenario, workload);
    for (std::size_t i = 0; i < commands.size(); ++i) {
      slots[slot_of(ranks[i])].commands.push_back(
          {.workload = index,
           .first_slot = slot_of(ranks[0]),
           .arguments = commands[i].arguments,
           .environment = commands[i].environment,
           .directory = std::filesystem::absolute(commands[i].directory / ".")});
    }
  }
}

// Gives each slot its host's name from --hosts. Returns each slot's host number, counting only the hosts that
// have a slot.
std::vector<std::uint32_t> assign_hosts(const Scenario& scenario, const std::vector<std::string>& host_names,
                                        std::vector<Slot>& slots) {
  const auto scenario_host_of = [&](std::size_t slot) {
    return slots[slot].rank / scenario.cluster.host.gpus;
  };
  std::vector<std::uint32_t> host_numbers{0};
  for (std::size_t slot = 1; slot < slots.size(); ++slot) {
    const bool is_new_host = scenario_host_of(slot) != scenario_host_of(slot - 1);
    host_numbers.push_back(host_numbers.back() + (is_new_host ? 1 : 0));
  }
  if (host_names.empty()) return host_numbers;
  const std::size_t hosts_in_use = host_numbers.back() + 1;
  if (host_names.size() < hosts_in_use) {
    throw InputError("--hosts",
                     fmt::format("the workloads use {} hosts, but this list has only {}. Add names; the "
                                 "same name may appear more than once",
                                 hosts_in_use, host_names.size()));
  }
  // The list may name either every host of the scenario, or only the hosts in use.
  const bool names_every_host = host_names.size() >= scenario.cluster.hosts();
  for (std::size_t slot = 0; slot < slots.size(); ++slot)
    slots[slot].host = host_names[names_every_host ? scenario_host_of(slot) : host_numbers[slot]];
  return host_numbers;
}

bool requires_gpu(const Scenario& scenario) {
  return std::ranges::any_of(scenario.workloads, [](const Workload& workload) {
    return !workload.program && workload.run_on == RunOn::kGpu;
  });
}

// `auto_mode` is what `run_on: auto` stands for. If that is gpu and some rank has no GPU, the run is started
// again on cpu.
Result launch_and_measure(const Scenario& scenario, const LaunchOptions& launch,
                          supervisor::RunLimits& limits, RunOn auto_mode) {
  Result result;
  FlowGroup group = build_single_group(scenario, result, auto_mode);
  if (launch.launcher.empty()) check_payload_fits_in_memory(group);
  const FileDescriptor file(throw_if_failed(memfd_create("verbatim-job", MFD_CLOEXEC), "make the job file"));
  const workloads::JobFile job(file.get(), group.traffic, scenario.transport);
  group.outcomes = job.outcomes();
  workloads::RunRequest request{
      .version = VERBATIM_VERSION,
      .on_gpu = group.run_on == RunOn::kGpu,
      .slots = make_slots(scenario, group),
      .job_file = {reinterpret_cast<const char*>(job.bytes().data()), job.bytes().size()}};
  assign_user_commands(scenario, request.slots);
  const std::vector<std::uint32_t> host_numbers = assign_hosts(scenario, launch.hosts, request.slots);
  const std::vector<RankReport> reports = run_hardware_ranks(request, host_numbers, launch, limits);

  const auto failed =
      std::ranges::find_if(reports, [](const RankReport& report) { return !report.hardware_error.empty(); });
  if (failed == reports.end()) {
    measure_hardware(result, scenario, group, job, request.slots, reports);
    return result;
  }
  const Slot& failed_slot = request.slots[static_cast<std::size_t>(failed - reports.begin())];
  const std::string error =
      fmt::format("rank {} on {}: {}", failed_slot.rank, failed->host, failed->hardware_error);
  if (!failed->is_gpu_error) {
    throw CannotRun(
        fmt::format("--on hardware: {}. Run `verbatim info` on that machine for details, or leave out the "
                    "flag to use emulated NICs",
                    error));
  }
  if (auto_mode == RunOn::kCpu || requires_gpu(scenario))
    throw CannotRun(fmt::format("--on hardware: {}. Use `run_on: cpu` or `auto`, which need no GPU", error));
  result = launch_and_measure(scenario, launch, limits, RunOn::kCpu);
  result.notes.push_back("`auto` runs on cpu, because of " + error);
  return result;
}

}  // namespace

Result run_on_hardware(const Scenario& scenario, const LaunchOptions& launch, const RunOptions& options) {
  const auto start_time = supervisor::RunLimits::Clock::now();
  check_runnable_on_hardware(scenario);
  check_inherited_variables(scenario);
  supervisor::RunLimits limits(options.timeout);
  Result result = launch_and_measure(scenario, launch, limits, RunOn::kGpu);
  result.interrupt_signal = limits.interrupt_signal();
  result.is_partial = result.interrupt_signal != 0 || limits.has_timed_out();
  if (limits.has_timed_out())
    result.findings.push_back({check::rule::kTimeout, "the run was stopped by --timeout"});
  result.irreproducible_because = "it ran on hardware";
  result.notes.insert(result.notes.begin(), scenario.notes.begin(), scenario.notes.end());
  decide_verdict(result, scenario);
  const auto is_unmeasured = [](const ExpectationResult& expectation) { return !expectation.actual; };
  if (std::ranges::any_of(result.expectations, is_unmeasured)) {
    result.notes.emplace_back(
        "an expectation fails if its metric cannot be measured on hardware. Add a variant with its own "
        "`expect` "
        "for runs on hardware");
  }
  result.wall_seconds =
      std::chrono::duration<double>(supervisor::RunLimits::Clock::now() - start_time).count();
  return result;
}

}  // namespace verbatim::study
