#include "study/run/results/command_findings.hpp"

#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>

#include "study/run/setup/rank_assignment.hpp"

namespace verbatim::study {
namespace {

// A DeviceUser is a process that has used an emulated NIC or GPU.
using supervisor::DeviceUser;

// Other signals, such as SIGTERM and SIGKILL, are not crashes: scripts use them to stop their servers.
constexpr std::array kCrashSignals{SIGSEGV, SIGBUS, SIGILL,  SIGFPE, SIGABRT,
                                   SIGTRAP, SIGSYS, SIGXCPU, SIGXFSZ};

bool was_killed_by_signal(const DeviceUser& process) {
  return process.status && WIFSIGNALED(*process.status);
}

bool has_crashed(const DeviceUser& process) {
  return was_killed_by_signal(process) && std::ranges::count(kCrashSignals, WTERMSIG(*process.status)) > 0;
}

std::string describe_process_end(const DeviceUser& process, const JobLabels& jobs) {
  return fmt::format("{} {}", jobs.describe_rank(process.job, process.rank, process.pid),
                     describe_wait_status(process.status.value_or(0)));
}

// What all the jobs of one user's command used. A job is one launched process with its descendants.
struct HardwareUsage {
  std::string workload_name;
  std::set<std::uint32_t> hosts;
  bool used_device = false;
  bool used_fabric = false;
};

// The result's key is the workload's index.
std::map<std::size_t, HardwareUsage> collect_hardware_usage(const supervisor::Supervisor& supervisor,
                                                            const RunMonitor& monitor,
                                                            const Scenario& scenario,
                                                            bool fabric_carried_packets) {
  std::map<std::size_t, HardwareUsage> usages;
  for (const JobLabel& label : monitor.jobs().all()) {
    if (label.command_workload) usages[*label.command_workload].workload_name = label.workload_name;
  }
  const auto find_usage = [&](std::uint32_t job) {
    const std::optional<std::size_t> workload = monitor.jobs().command_workload(job);
    return workload ? &usages[*workload] : nullptr;
  };

  for (const auto& [job, host] : supervisor.journal().claimed_hosts()) {
    HardwareUsage* usage = find_usage(job);
    if (usage != nullptr && host < scenario.cluster.hosts())
      usage->hosts.insert(static_cast<std::uint32_t>(host));
  }
  for (const DeviceUser& process : supervisor.device_users().all()) {
    HardwareUsage* usage = find_usage(process.job);
    if (usage == nullptr) continue;
    usage->used_device = true;
    usage->hosts.insert(process.rank / scenario.cluster.host.gpus);
  }
  for (const QpRecord* record : monitor.sorted_records()) {
    HardwareUsage* usage = find_usage(record->job);
    if (usage == nullptr || record->wqes == 0) continue;
    // A QP without a single peer, such as a UD QP, may have sent any of the fabric's packets.
    const bool is_loopback = record->route.destination == record->route.source;
    usage->used_fabric |= record->peer_rank ? !is_loopback : fabric_carried_packets;
  }
  return usages;
}

}  // namespace

void report_crashes_and_bypasses(const supervisor::Supervisor& supervisor, const JobLabels& jobs,
                                 FindingLog& findings) {
  const std::vector<supervisor::Children::Child>& children = supervisor.children().all();
  for (const DeviceUser& process : supervisor.device_users().all()) {
    // The crash of a directly launched process is already reported, as the failure of its job.
    if (!has_crashed(process) || children[process.job].pid == process.pid) continue;
    findings.report({.rule = check::rule::kRankFailed,
                     .message = describe_process_end(process, jobs),
                     .rank = process.rank});
  }
  for (const supervisor::PreloadBypass& bypass : supervisor.journal().bypasses()) {
    findings.report({.rule = check::rule::kNotice,
                     .message = fmt::format(
                         "{} bypasses Verbatim's preloaded libraries, and sees no emulated NIC or GPU: {}",
                         bypass.program, bypass.reason)});
  }
}

std::vector<std::string> describe_killed_processes(const supervisor::Supervisor& supervisor,
                                                   const JobLabels& jobs) {
  std::vector<std::string> lines;
  for (const DeviceUser& process : supervisor.device_users().all()) {
    if (was_killed_by_signal(process) && lines.size() < check::kMaxFindingsPerRule)
      lines.push_back(describe_process_end(process, jobs));
  }
  return lines;
}

void report_unused_hardware(const supervisor::Supervisor& supervisor, const RunMonitor& monitor,
                            const Scenario& scenario, machine::Cluster& cluster, bool allow_idle,
                            FindingLog& findings) {
  const bool fabric_carried_packets = cluster.fabric().counters().last_sent > Time{};
  for (const auto& [workload, usage] :
       collect_hardware_usage(supervisor, monitor, scenario, fabric_carried_packets)) {
    // The command of `verbatim exec` is not one of the scenario's workloads, and needs no name.
    const std::string prefix = workload < scenario.workloads.size() ? usage.workload_name + ": " : "";
    if (!usage.used_device && !allow_idle) {
      // If other processes did use a device, this command may only be assisting them, so a warning is enough.
      const bool others_used_devices = !supervisor.device_users().all().empty();
      findings.report({.rule = warning_if(check::rule::kIdle, others_used_devices),
                       .message = prefix +
                                  "no process used a NIC or a GPU, so nothing was tested. If that is "
                                  "intended, pass --allow-idle"});
    } else if (usage.used_device && usage.hosts.size() > 1 && !usage.used_fabric) {
      findings.report(
          {.rule = check::rule::kUnusedFabric,
           .message = fmt::format("{}the processes ran on {} hosts, and nothing that they sent crossed the "
                                  "fabric. Check that they have not fallen back on sockets or shared memory",
                                  prefix, usage.hosts.size())});
    }
  }
}

}  // namespace verbatim::study
