#include "study/run/results/command_findings.hpp"

#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>

#include "study/run/setup/rank_assignment.hpp"

namespace verbatim::study {
namespace {

using supervisor::DeviceUser;

// The other signals are how scripts end their servers.
constexpr std::array kCrashSignals{SIGSEGV, SIGBUS, SIGILL,  SIGFPE, SIGABRT,
                                   SIGTRAP, SIGSYS, SIGXCPU, SIGXFSZ};

bool was_signalled(const DeviceUser& user) { return user.status && WIFSIGNALED(*user.status); }
bool has_crashed(const DeviceUser& user) {
  return was_signalled(user) && std::ranges::count(kCrashSignals, WTERMSIG(*user.status)) > 0;
}

std::string describe_user(const DeviceUser& user, const Monitor& monitor) {
  return fmt::format("{} {}", monitor.who(user.job, user.rank, user.pid),
                     describe_end(user.status.value_or(0)));
}

// What all jobs of one workload did.
struct Usage {
  std::string name;
  std::set<std::uint32_t> hosts;
  bool used_hardware = false;
  bool used_fabric = false;
};

std::map<std::size_t, Usage> usage_by_workload(const supervisor::Supervisor& supervisor,
                                               const Monitor& monitor, const Scenario& scenario,
                                               bool any_packet) {
  const std::uint32_t gpus = scenario.cluster.host.gpus;
  std::map<std::size_t, Usage> usages;
  const auto usage_of = [&](std::uint32_t job) {
    const JobLabel* label = monitor.job(job);
    return label != nullptr && label->command ? &usages[*label->command] : nullptr;
  };
  for (std::uint32_t job = 0; const JobLabel* label = monitor.job(job); ++job) {
    if (label->command) usage_of(job)->name = label->workload;
  }
  for (const auto& [job, host] : supervisor.journal().hosts()) {
    if (Usage* usage = usage_of(job); usage != nullptr && host < scenario.cluster.hosts())
      usage->hosts.insert(static_cast<std::uint32_t>(host));
  }
  for (const DeviceUser& user : supervisor.users().all()) {
    if (Usage* usage = usage_of(user.job)) {
      usage->used_hardware = true;
      usage->hosts.insert(user.rank / gpus);
    }
  }
  for (const QpRecord* record : monitor.records()) {
    // A QP with no one peer, such as that of datagrams, may have sent anywhere.
    if (Usage* usage = usage_of(record->owner); usage != nullptr && record->wqes > 0)
      usage->used_fabric |=
          record->peer_rank ? record->route.destination != record->route.source : any_packet;
  }
  return usages;
}

}  // namespace

void report_processes(const supervisor::Supervisor& supervisor, Monitor& monitor) {
  const std::vector<supervisor::Children::Child>& children = supervisor.children().all();
  for (const DeviceUser& user : supervisor.users().all()) {
    // The end of a process that the simulator has started is reported as that of its job.
    if (has_crashed(user) && children[user.job].pid != user.pid)
      monitor.report(
          {.rule = check::rule::kRankFailed, .message = describe_user(user, monitor), .rank = user.rank});
  }
  for (const supervisor::Bypass& bypass : supervisor.journal().bypasses()) {
    monitor.report(
        {check::rule::kNotice,
         fmt::format("{} bypasses Verbatim's preloaded libraries, and sees no emulated NIC or GPU: {}",
                     bypass.program, bypass.reason)});
  }
}

std::vector<std::string> describe_killed(const supervisor::Supervisor& supervisor, const Monitor& monitor) {
  std::vector<std::string> lines;
  for (const DeviceUser& user : supervisor.users().all()) {
    if (was_signalled(user) && lines.size() < check::kMostFindingsPerRule)
      lines.push_back(describe_user(user, monitor));
  }
  return lines;
}

void report_unused(const supervisor::Supervisor& supervisor, Monitor& monitor, const Scenario& scenario,
                   machine::Cluster& cluster, bool allow_idle) {
  const bool any_packet = cluster.fabric().counters().last_sent > Time{};
  for (const auto& [index, usage] : usage_by_workload(supervisor, monitor, scenario, any_packet)) {
    const std::string place = index < scenario.workloads.size() ? usage.name + ": " : "";
    if (!usage.used_hardware && !allow_idle) {
      // Beside a command that does use them, this one may be a helper.
      monitor.report({as_warning(check::rule::kIdle, !supervisor.users().all().empty()),
                      place + "no process used a NIC or a GPU, so nothing was tested. If that is intended, "
                              "pass --allow-idle"});
    } else if (usage.used_hardware && usage.hosts.size() > 1 && !usage.used_fabric) {
      monitor.report(
          {check::rule::kUnusedFabric,
           fmt::format(
               "{}the processes ran on {} hosts, and nothing that they sent crossed the fabric. Check "
               "that they have not fallen back on sockets or shared memory",
               place, usage.hosts.size())});
    }
  }
}

}  // namespace verbatim::study
