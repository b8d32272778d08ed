// The end of a simulation: reports why it stopped, and builds its result. A built-in rank or flow belongs to
// one of Verbatim's own workloads, as opposed to a user's command. A job is one launched process with its
// descendants.
#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <map>

#include "emu/check/checker.hpp"
#include "emu/check/explain/hang.hpp"
#include "study/input/text/quantity.hpp"
#include "study/run/observers/link_monitor.hpp"
#include "study/run/observers/trace_writer.hpp"
#include "study/run/observers/traffic_recorder.hpp"
#include "study/run/results/causes.hpp"
#include "study/run/results/command_findings.hpp"
#include "study/run/results/flow_metrics.hpp"
#include "study/run/results/measure.hpp"
#include "study/run/results/verdict.hpp"
#include "study/run/simulation.hpp"

namespace verbatim::study {
namespace {

// At a timeout, the NICs count as idle if they have had no work for a quarter of the timeout, clamped to
// these bounds. All of this is wall time. The values are arbitrary, and affect only how the timeout is
// explained.
constexpr auto kMinNicIdleTime = 250ms;
constexpr auto kMaxNicIdleTime = 2s;

bool has_failed_flow(const RunMonitor& monitor, const std::vector<FlowGroup>& groups) {
  for (const FlowGroup& group : groups) {
    for (std::size_t i = 0; i < group.traffic.flows.size(); ++i) {
      const QpRecord* record =
          monitor.find_by_rank(group.traffic.flows[i].source, group.outcomes.flows[i].qp);
      if (record != nullptr && record->first_error != nic::Syndrome::kNone) return true;
    }
  }
  return false;
}

std::uint64_t read_peak_memory_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<std::uint64_t>(usage.ru_maxrss) * 1024;  // Linux counts in KiB.
}

}  // namespace

void Simulation::handle_stop(supervisor::StopReason stop, const std::vector<FlowGroup>& groups) {
  using supervisor::StopReason;
  is_partial_ = stop == StopReason::kInterrupt || stop == StopReason::kTimeout;
  has_process_failed_ = stop == StopReason::kChildFailed;
  if (has_process_failed_) report_failed_process();
  if (stop == StopReason::kHang) report_hang(groups);
  if (stop == StopReason::kTimeout) report_timeout();
}

void Simulation::report_failed_process() {
  const supervisor::Children& children = supervisor().children();
  const std::uint32_t job = children.first_failed_job().value_or(0);
  const supervisor::Children::Child& child = children.all()[job];

  std::optional<std::uint32_t> rank;
  if (!child.command.is_foreground) rank = rank_of_job_[job];
  // A wrapper such as `env` may have executed the program on another host. The devices that the process used
  // then show its true rank.
  for (const supervisor::DeviceUser& user : supervisor().device_users().all()) {
    if (user.pid == child.pid && user.rank < cluster_.rank_count()) rank = user.rank;
  }
  const std::string subject = rank ? jobs_.describe_rank(job, *rank, child.pid) : "the command";
  findings_.report({.rule = check::rule::kRankFailed,
                    .message = subject + " " + describe_wait_status(child.status.value_or(0)),
                    .rank = rank});
}

void Simulation::report_hang(const std::vector<FlowGroup>& groups) {
  // After a built-in flow has failed, its receiver waits for a signal that cannot come. That wait is only a
  // consequence of the failure, so it is not reported.
  check::Finding hang = explain_waits(check::StopReason::kHang, has_failed_flow(monitor_, groups));
  const bool names_a_waiting_rank = hang.rank.has_value();
  if (names_a_waiting_rank) findings_.report(std::move(hang));
}

void Simulation::report_timeout() {
  sample_nic_activity();
  const auto idle_threshold = std::clamp<std::chrono::nanoseconds>(options_.timeout.value_or(0s) / 4,
                                                                   kMinNicIdleTime, kMaxNicIdleTime);
  const bool are_nics_busy = WallClock::now() < nics_last_active_ + idle_threshold;
  const check::StopReason ending =
      are_nics_busy ? check::StopReason::kTimeoutWhileBusy : check::StopReason::kTimeoutWhileIdle;

  check::Finding finding{};
  if (supervisor_) finding = explain_waits(ending, /*skip_built_in_ranks=*/false);
  finding.rule = check::rule::kTimeout;
  finding.message = fmt::format("the run was stopped by --timeout, after {} of simulated time",
                                format_time(cluster_.scheduler().now() - setup_end_));
  findings_.report(std::move(finding));
}

// Returns a finding that lists the waiting host threads and GPU threads, and what each waits for.
check::Finding Simulation::explain_waits(check::StopReason ending, bool skip_built_in_ranks) {
  if (checker_) checker_->check_stopped_run(ending == check::StopReason::kHang);

  struct RankAndJob {
    std::uint32_t rank;
    std::uint32_t job;
    auto operator<=>(const RankAndJob&) const = default;
  };
  std::map<RankAndJob, check::WaitingRank> waits;
  const auto waits_of = [&](std::uint32_t rank, std::uint32_t job) -> check::WaitingRank& {
    const check::WaitingRank no_waits{.rank = rank,
                                      .name = jobs_.describe_rank(job, rank),
                                      .gpu_threads = {},
                                      .is_host_polling = false,
                                      .is_host_waiting_for_gpu = false};
    return waits.try_emplace({.rank = rank, .job = job}, no_waits).first->second;
  };
  for (const supervisor::Server::Waiter& waiter : supervisor().waiters()) {
    if (waiter.is_polling) waits_of(waiter.rank, waiter.job).is_host_polling = true;
    if (waiter.awaits_gpu) waits_of(waiter.rank, waiter.job).is_host_waiting_for_gpu = true;
  }
  for (std::uint32_t rank = 0; rank < cluster_.rank_count(); ++rank) {
    for (const gpu::StuckThreads& threads : cluster_.gpu(rank).stuck_threads())
      waits_of(rank, threads.first_thread.space_owner).gpu_threads.push_back(threads);
  }

  std::vector<check::WaitingRank> reported_waits;
  for (auto& [key, waiting] : waits) {
    if (!skip_built_in_ranks || jobs_.command_workload(key.job)) reported_waits.push_back(std::move(waiting));
  }
  std::vector<const nic::Nic*> nics(cluster_.nic_count());
  for (fabric::HostId nic = 0; nic < cluster_.nic_count(); ++nic) nics[nic] = &cluster_.nic(nic);
  check::Finding finding =
      check::explain_hang(reported_waits, nics, checker_ ? &checker_->ledger() : nullptr, ending);
  std::ranges::move(describe_killed_processes(supervisor(), jobs_), std::back_inserter(finding.related));
  return finding;
}

void Simulation::report_unfired_faults(Time end) {
  for (const Fault* fault : faults_.not_begun_by(end)) {
    findings_.report({.rule = check::rule::kFaultNotFired,
                      .message = fault->location +
                                 ": the traffic ended before this fault began, so the fault "
                                 "tested nothing. Make it begin earlier, or send more data"});
  }
}

// A guest is a virtual machine that joins the fabric through a Unix socket.
void Simulation::report_unconnected_guests() {
  const auto is_connected = [&](const auto& path) {
    return supervisor_ && std::ranges::any_of(supervisor_->guests(), [&](const supervisor::GuestLink& guest) {
             return guest.socket_path() == path && guest.has_connected();
           });
  };
  for (const auto& [path, external_host] : cluster_.external_hosts()) {
    if (is_connected(path)) continue;
    findings_.report(
        {.rule = check::rule::kBadSetup,
         .message = fmt::format("nothing listened at {0} while the programs ran. Start QEMU with -netdev "
                                "stream,id=n,server=on,addr.type=unix,addr.path={0}",
                                path)});
  }
}

void Simulation::report_unfinished_flows(const Result& result) {
  for (const FlowResult& flow : result.flows) {
    // While events remain, the flow might still have finished.
    if (flow.status != "unfinished" || !cluster_.scheduler().empty()) continue;
    if (const QpRecord* record = monitor_.find_by_rank(flow.source, flow.qp))
      stalls_.report_if_stuck(flow.source, flow.qp, *record);
  }
}

// Merges the checker's findings with all others in order of time, and makes their times relative to `origin`.
void Simulation::collect_findings(Result& result, Time origin, Time end) const {
  if (result.was_checker_on) result.findings = checker_->ledger().findings();
  // Findings that were made after the run carry the clock's final value, which may be long after the traffic.
  // They are moved back to the end of the run, or to the checker's last finding if that is later.
  const Time latest = result.findings.empty() ? end : std::max(end, result.findings.back().time);
  for (check::Finding finding : findings_.all()) {
    finding.time = std::min(finding.time, latest);
    result.findings.push_back(std::move(finding));
  }
  std::ranges::stable_sort(result.findings, {}, &check::Finding::time);
  for (check::Finding& finding : result.findings) finding.time = std::max(finding.time, origin) - origin;
}

Result Simulation::finish(Result result, const std::vector<FlowGroup>& groups) {
  // The clock's final value is not the end of the run. Timers that are no longer needed still advance the
  // clock after the traffic has ended, and so do built-in ranks while they verify their data.
  const Time end = std::max({setup_end_, monitor_.last_activity(), commands_end_.value_or(setup_end_)});
  stalls_.report_current_stalls();
  result.is_partial = is_partial_;
  result.ended_early = is_partial_ || has_process_failed_;
  if (supervisor_) result.files_read = supervisor_->journal().files();
  result.are_all_files_known = !supervisor_ || supervisor_->journal().knows_all_files();
  result.interrupt_signal = limits_.interrupt_signal();
  if (!is_partial_) report_unfired_faults(end);
  report_unconnected_guests();
  if (trace_writer_) trace_writer_->finish();

  const Time origin = find_time_origin(groups, monitor_, setup_end_);
  measure_simulated_flows(result, scenario_, groups, monitor_, origin, findings_);
  measure_cluster(result, cluster_, std::max(end, origin) - origin);
  measure_durations(result, scenario_, groups);
  report_unfinished_flows(result);
  result.was_checker_on = checker_ && is_checker_wanted();
  collect_findings(result, origin, end);

  if (recorder_) result.recording = recorder_->finish(notes_);
  if (link_monitor_) {
    link_monitor_->finish(end);
    std::vector<std::string> causes = find_causes(scenario_, result, *link_monitor_, monitor_, origin);
    result.fabric_statistics = std::move(*link_monitor_).to_statistics(origin);
    result.fabric_statistics->causes = std::move(causes);
  }
  result.digest = cluster_.digest();
  if (supervisor_) result.irreproducible_because = supervisor_->free_running_reason();
  result.notes.insert(result.notes.begin(), scenario_.notes.begin(), scenario_.notes.end());
  result.notes.insert(result.notes.end(), notes_.begin(), notes_.end());
  decide_verdict(result, scenario_);

  result.peak_memory_bytes = read_peak_memory_bytes();
  result.wall_seconds = std::chrono::duration<double>(WallClock::now() - wall_start_).count();
  return result;
}

}  // namespace verbatim::study
