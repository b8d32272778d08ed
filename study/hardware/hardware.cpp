#include "study/hardware/hardware.hpp"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>

#include "study/hardware/launch.hpp"
#include "study/hardware/measure.hpp"
#include "study/input/document/secrets.hpp"
#include "study/run/results/judge.hpp"

namespace verbatim::study {
namespace {

using workloads::RankReport;
using workloads::Slot;

void check_runnable(const Scenario& scenario) {
  if (!scenario.faults.empty())
    throw InputError(scenario.faults[0].place,
                     "faults cannot be injected into hardware. Add --set 'faults=[]'");
  for (const Workload& workload : scenario.workloads) {
    if (!workload.program && workload.run_on == RunOn::kModel) {
      throw InputError(workload.place, fmt::format("`run_on: model` exists only in the simulator. Add --set "
                                                   "workloads.{}.run_on=gpu, or cpu",
                                                   workload.name));
    }
  }
}

FlowGroup only_group(const Scenario& scenario, Result& result, RunOn usual) {
  std::vector<FlowGroup> groups = group_flows(scenario, result, usual, true);
  if (groups.size() > 1)
    throw InputError("--on hardware",
                     "some workloads run on gpu and some on cpu. Give all the same `run_on`");
  FlowGroup group = groups.empty() ? FlowGroup{RunOn::kCpu} : std::move(groups[0]);
  for (std::size_t index = 0; index < group.traffic.flows.size(); ++index) {
    if (group.traffic.flows[index].path == workloads::Path::kSwitch) {
      throw InputError(scenario.workloads[group.traffic.workloads[index]].place,
                       "only emulated switches add up datagrams. Choose another algorithm");
    }
  }
  return group;
}

std::vector<Slot> cast(const Scenario& scenario, const FlowGroup& group) {
  std::set<std::uint32_t> ranks;
  for (const auto& [rank, workloads] : ranks_of(group)) ranks.insert(rank);
  for (const Workload& workload : scenario.workloads) {
    if (workload.program) ranks.insert(workload.program->ranks.begin(), workload.program->ranks.end());
  }
  if (ranks.empty())
    throw InputError("--on hardware", "the workloads give no rank anything to do. Add a flow");
  const machine::HostSpec& host = scenario.cluster.host;
  std::vector<Slot> slots;
  slots.reserve(ranks.size());
  for (const std::uint32_t rank : ranks) slots.push_back({rank, host.nic_of_rank(rank) % host.nics, {}, {}});
  const auto slot_of = [&](std::uint32_t rank) {
    return std::ranges::lower_bound(slots, rank, {}, &Slot::rank);
  };
  for (std::uint32_t index = 0; index < scenario.workloads.size(); ++index) {
    const Workload& workload = scenario.workloads[index];
    if (!workload.program) continue;
    const auto first_slot = static_cast<std::uint32_t>(slot_of(workload.program->ranks[0]) - slots.begin());
    for (std::size_t at = 0; const supervisor::Command& command : commands_of(scenario, workload)) {
      slot_of(workload.program->ranks[at++])
          ->errands.push_back({index, first_slot, command.arguments, command.environment,
                               std::filesystem::absolute(command.directory / ".")});
    }
  }
  return slots;
}

// Returns each slot's host, counted among those in use.
std::vector<std::uint32_t> name_hosts(std::vector<Slot>& slots, const Scenario& scenario, const Site& site) {
  const auto host_of = [&](std::size_t slot) { return slots[slot].rank / scenario.cluster.host.gpus; };
  std::vector<std::uint32_t> hosts{0};
  for (std::size_t slot = 1; slot < slots.size(); ++slot)
    hosts.push_back(hosts.back() + (host_of(slot) != host_of(slot - 1) ? 1 : 0));
  if (site.hosts.empty()) return hosts;
  if (site.hosts.size() <= hosts.back()) {
    throw InputError("--hosts",
                     fmt::format("the workloads use {} hosts, and this names {}. A name may come twice",
                                 hosts.back() + 1, site.hosts.size()));
  }
  for (std::size_t slot = 0; slot < slots.size(); ++slot)
    slots[slot].host =
        site.hosts[site.hosts.size() >= scenario.cluster.hosts() ? host_of(slot) : hosts[slot]];
  return hosts;
}

Result attempt(const Scenario& scenario, const Site& site, supervisor::Limits& limits, RunOn usual) {
  Result result;
  FlowGroup group = only_group(scenario, result, usual);
  if (site.launcher.empty()) check_size(group);
  const Descriptor file(checked(memfd_create("verbatim-job", MFD_CLOEXEC), "make the job file"));
  const workloads::Job job(file.get(), group.traffic, scenario.transport);
  group.outcomes = job.outcomes();
  workloads::Order order{VERBATIM_VERSION,
                         group.run_on == RunOn::kGpu,
                         cast(scenario, group),
                         {reinterpret_cast<const char*>(job.bytes().data()), job.bytes().size()}};
  const std::vector<std::uint32_t> hosts = name_hosts(order.slots, scenario, site);
  const std::vector<RankReport> reports = launch(order, hosts, site, limits);

  const auto poor =
      std::ranges::find_if(reports, [](const RankReport& report) { return !report.lacks.empty(); });
  if (poor == reports.end()) {
    measure_hardware(result, scenario, group, job, order.slots, reports);
    return result;
  }
  const std::string lack =
      fmt::format("rank {} on {}: {}", order.slots[static_cast<std::size_t>(poor - reports.begin())].rank,
                  poor->host, poor->lacks);
  const auto needs_gpu = [](const Workload& each) { return !each.program && each.run_on == RunOn::kGpu; };
  if (!poor->lacks_gpu || usual == RunOn::kCpu || std::ranges::any_of(scenario.workloads, needs_gpu)) {
    throw CannotRun(fmt::format(
        "--on hardware: {}. {}", lack,
        poor->lacks_gpu ? "`run_on: cpu` or `auto` needs no GPU"
                        : "`verbatim info` says more there; without the flag, NICs are emulated"));
  }
  result = attempt(scenario, site, limits, RunOn::kCpu);
  result.notes.push_back("`auto` runs on cpu, because of " + lack);
  return result;
}

}  // namespace

Result run_on_hardware(const Scenario& scenario, const Site& site, const RunOptions& options) {
  const auto began = supervisor::Limits::Clock::now();
  check_runnable(scenario);
  require_variables(scenario);
  supervisor::Limits limits(options.timeout);
  Result result = attempt(scenario, site, limits, RunOn::kGpu);
  result.signal = limits.interrupt();
  result.partial = result.signal != 0 || limits.timed_out();
  if (limits.timed_out())
    result.findings.push_back({check::rule::kTimeout, "the run was stopped by --timeout"});
  result.irreproducible_because = "it ran on hardware";
  result.notes.insert(result.notes.begin(), scenario.notes.begin(), scenario.notes.end());
  judge(result, scenario);
  if (std::ranges::any_of(result.expectations, [](const ExpectationResult& each) { return !each.actual; }))
    result.notes.emplace_back(
        "what hardware cannot measure does not pass. A variant can give it its own `expect`");
  result.wall_seconds = std::chrono::duration<double>(supervisor::Limits::Clock::now() - began).count();
  return result;
}

}  // namespace verbatim::study
