#include "study/run/session.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <map>

#include "emu/check/checker.hpp"
#include "emu/check/hang.hpp"
#include "study/input/text/quantity.hpp"
#include "study/run/observers/recorder.hpp"
#include "study/run/observers/relay.hpp"
#include "study/run/observers/trace.hpp"
#include "study/run/results/causes.hpp"
#include "study/run/results/command_findings.hpp"
#include "study/run/results/judge.hpp"
#include "study/run/setup/division.hpp"
#include "study/run/setup/inputs.hpp"

namespace verbatim::study {
namespace {

using supervisor::Stop;

constexpr auto kTimePerLook = 10ms;
// The NICs are at rest once they have had no work for a quarter of the timeout, within these bounds.
constexpr auto kShortestRest = 250ms;
constexpr auto kLongestRest = 2s;

// Its receiver then waits for a signal that cannot come, which is no finding of its own.
bool any_flow_failed(const Monitor& monitor, const std::vector<FlowGroup>& groups) {
  for (const FlowGroup& group : groups) {
    for (std::size_t index = 0; index < group.traffic.flows.size(); ++index) {
      const QpRecord* record =
          monitor.find(group.traffic.flows[index].source, group.outcomes.flows[index].qp);
      if (record != nullptr && record->error != nic::Syndrome::kNone) return true;
    }
  }
  return false;
}

}  // namespace

Session::Session(const Scenario& scenario, const RunOptions& options, bool whole)
    : scenario_(scenario),
      options_(options),
      limits_(options.timeout),
      cluster_(scenario.cluster, scenario.seed,
               whole ? fabric::Partitioning{} : divide(scenario, options, notes_), options.threads),
      faults_(cluster_, scenario.faults, [this] { monitor_.look_for_stalls(); }),
      monitor_(cluster_, scenario.cluster.topology, faults_),
      stand_ins_{options.simulate_clocks, !options.real_gpu} {
  if (options.capture != nullptr)
    monitor_.set_capture(&capture_.emplace(*options.capture, scenario.cluster.nic.link_layer));
  if (options.trace != nullptr)
    trace_ = std::make_unique<Trace>(*options.trace, cluster_, scenario.cluster.topology);
  if (options.surveys) survey_ = std::make_unique<Survey>(cluster_);
  observe();
  if (options.shows_progress) progress_.emplace();
  limits_.look_up = [this] {
    note_work();
    if (progress_) show_progress();
  };
}

void Session::note_work() {
  if (std::exchange(work_count_, monitor_.work_count()) != monitor_.work_count())
    worked_at_ = supervisor::Limits::Clock::now();
}

void Session::show_progress() {
  if (!progress_->is_due()) return;
  double written = 0;
  if (std::ranges::any_of(scenario_.workloads, [](const Workload& each) { return each.program.has_value(); }))
    return progress_->show(cluster_.scheduler().now() - epoch_, std::nullopt);
  for (fabric::HostId nic = 0; nic < cluster_.nics(); ++nic)
    written += static_cast<double>(cluster_.nic(nic).count().written_bytes);
  progress_->show(cluster_.scheduler().now() - epoch_, written / std::max(planned_bytes_, written + 1));
}

Session::~Session() = default;

// The monitor explains an error with what the checker has just noted of it.
void Session::observe() {
  if (!checker_ && !trace_ && !survey_) return;
  fanout_.clear();
  if (checker_) fanout_.add(*checker_);
  if (trace_) fanout_.add(*trace_);
  if (survey_) fanout_.add(*survey_);
  if (recorder_) fanout_.add(*recorder_);
  fanout_.add(monitor_);
  cluster_.observe(&fanout_, &fanout_, &fanout_);
}

supervisor::Supervisor& Session::supervisor() {
  if (supervisor_) return *supervisor_;
  // The recorder needs the checker's knowledge, even where its findings are not wanted.
  if ((scenario_.checker && stand_ins_.gpus) || options_.records) {
    checker_ =
        std::make_unique<check::Checker>(cluster_.scheduler(), cluster_.nics(), !cluster_.external_hosts().empty());
    monitor_.set_ledger(&checker_->ledger());
    if (options_.records) recorder_ = std::make_unique<Recorder>(cluster_, checker_->ledger());
    observe();
  }
  supervisor_.emplace(cluster_, limits_, monitor_, stand_ins_, options_.file_journal);
  monitor_.set_users(&supervisor_->users());
  return *supervisor_;
}

void Session::launch(supervisor::Command command, JobLabel label, std::uint32_t rank) {
  // CUDA cannot share the host memory that then stands in for a GPU's.
  if (!stand_ins_.gpus && std::getenv("GDAKI_TLS") == nullptr)
    command.environment.try_emplace("GDAKI_TLS", "^peer");
  label.program = std::filesystem::path(command.arguments[0]).filename();
  // A program may read them by system calls of its own, which the preload does not see.
  if (supervisor().journal().takes_files() && !command.built_in) {
    for (const std::filesystem::path& file : inputs_of(command)) supervisor().journal().note_file(file);
  }
  supervisor().launch(std::move(command));
  monitor_.add_job(std::move(label));
  ranks_.push_back(rank);
}

bool Session::settle() {
  const Stop stop = supervisor_ ? supervisor_->run(true) : Stop::kIdle;
  epoch_ = cluster_.scheduler().now();
  conclude(stop, {});
  return stop == Stop::kIdle;
}

Stop Session::drain() {
  sim::Partitions& partitions = cluster_.partitions();
  if (partitions.size() > 0) relay_ = std::make_unique<Relay>(cluster_, monitor_);
  for (auto look_at = began_;;) {
    if (relay_) cluster_.fabric().build_routes();
    // Faults count from the first doorbell, and may be due at once.
    const bool more = partitions.advance(faults_.await_start());
    if (relay_) relay_->pass_on();
    if (!more) return Stop::kIdle;
    if (supervisor::Limits::Clock::now() < look_at) continue;
    look_at = supervisor::Limits::Clock::now() + kTimePerLook;
    limits_.look_up();
    limits_.read_signals();
    if (limits_.interrupt() != 0) return Stop::kInterrupt;
    if (limits_.timed_out()) return Stop::kTimeout;
  }
}

void Session::run(const std::vector<FlowGroup>& groups) {
  for (const FlowGroup& group : groups) {
    for (const workloads::Flow& flow : group.traffic.flows)
      planned_bytes_ += flow.path == workloads::Path::kNic ? static_cast<double>(flow.bytes) : 0;
  }
  Stop stop = supervisor_ ? supervisor_->run() : Stop::kAllExited;
  for (std::uint32_t job = 0; job < ranks_.size(); ++job) {
    if (monitor_.job(job)->command && stop != Stop::kHang) commands_ended_ = cluster_.scheduler().now();
  }
  if (stop == Stop::kAllExited && std::ranges::count(groups, RunOn::kModel, &FlowGroup::run_on) > 0)
    stop = drain();
  if (supervisor_) report_processes(*supervisor_, monitor_);
  if (supervisor_ && stop == Stop::kAllExited)
    report_unused(*supervisor_, monitor_, scenario_, cluster_, options_.allow_idle);
  conclude(stop, groups);
}

void Session::conclude(Stop stop, const std::vector<FlowGroup>& groups) {
  partial_ = stop == Stop::kInterrupt || stop == Stop::kTimeout;
  process_failed_ = stop == Stop::kChildFailed;
  if (process_failed_) report_failure();
  if (stop == Stop::kHang) {
    if (check::Finding hang = explain_waits(any_flow_failed(monitor_, groups), check::Ending::kHang);
        hang.rank)
      monitor_.report(std::move(hang));
  }
  if (stop == Stop::kTimeout) {
    note_work();
    const auto rest =
        std::clamp<std::chrono::nanoseconds>(options_.timeout.value_or(0s) / 4, kShortestRest, kLongestRest);
    const check::Ending ending = supervisor::Limits::Clock::now() < worked_at_ + rest
                                     ? check::Ending::kTimeoutAtWork
                                     : check::Ending::kTimeoutAtRest;
    check::Finding finding =
        supervisor_ ? explain_waits(false, ending) : check::Finding{check::rule::kTimeout, {}};
    finding.rule = check::rule::kTimeout;
    finding.message = fmt::format("the run was stopped by --timeout, after {} of simulated time",
                                  show_time(cluster_.scheduler().now() - epoch_));
    monitor_.report(std::move(finding));
  }
}

void Session::report_failure() {
  const supervisor::Children& children = supervisor().children();
  const std::uint32_t job = children.first_failure().value_or(0);
  const std::string how = describe_end(children.all()[job].status.value_or(0));
  const pid_t pid = children.all()[job].pid;
  check::Finding finding{check::rule::kRankFailed, "the command " + how};
  if (!children.all()[job].command.foreground) finding.rank = ranks_[job];
  // A wrapper such as env has become the program, perhaps on a host of its own choice.
  for (const supervisor::DeviceUser& user : supervisor().users().all()) {
    if (user.pid == pid && user.rank < cluster_.ranks()) finding.rank = user.rank;
  }
  if (finding.rank) finding.message = fmt::format("{} {}", monitor_.who(job, *finding.rank, pid), how);
  monitor_.report(std::move(finding));
}

check::Finding Session::explain_waits(bool skip_built_in, check::Ending ending) {
  if (checker_) checker_->stop(ending == check::Ending::kHang);
  std::map<std::pair<std::uint32_t, std::uint32_t>, check::Waiting> by_rank;
  const auto entry = [&](std::uint32_t rank, std::uint32_t job) -> check::Waiting& {
    return by_rank.try_emplace({rank, job}, check::Waiting{rank, monitor_.who(job, rank), {}, false, false})
        .first->second;
  };
  for (const supervisor::Server::Waiter& waiter : supervisor().waiters()) {
    if (waiter.yields) entry(waiter.rank, waiter.job).host_polls = true;
    if (waiter.awaits_gpu) entry(waiter.rank, waiter.job).host_awaits_gpu = true;
  }
  std::vector<const nic::Nic*> nics(cluster_.nics());
  for (fabric::HostId nic = 0; nic < cluster_.nics(); ++nic) nics[nic] = &cluster_.nic(nic);
  for (std::uint32_t rank = 0; rank < cluster_.ranks(); ++rank) {
    for (const gpu::StuckThreads& threads : cluster_.gpu(rank).stuck())
      entry(rank, threads.first.owner).gpu_threads.push_back(threads);
  }
  std::vector<check::Waiting> waiting;
  for (auto& [key, rank] : by_rank) {
    if (!skip_built_in || monitor_.job(key.second)->command) waiting.push_back(std::move(rank));
  }
  check::Finding finding =
      check::explain_hang(waiting, nics, checker_ ? &checker_->ledger() : nullptr, ending);
  std::ranges::move(describe_killed(supervisor(), monitor_), std::back_inserter(finding.related));
  return finding;
}

Result Session::finish(Result result, const std::vector<FlowGroup>& groups) {
  // Stale timers run the clock on after the traffic has ended, and checking the data is no part of a study.
  const Time end = std::max({epoch_, monitor_.last_activity(), commands_ended_.value_or(epoch_)});
  monitor_.look_for_stalls();
  result.partial = partial_;
  result.cut_short = partial_ || process_failed_;
  if (supervisor_) result.files_read = supervisor_->journal().files();
  result.all_files_known = !supervisor_ || supervisor_->journal().knows_all_files();
  result.signal = limits_.interrupt();
  for (const Fault* fault : partial_ ? std::vector<const Fault*>() : faults_.not_fired_by(end)) {
    monitor_.report({check::rule::kFaultNotFired, fault->place +
                                                      ": the traffic ended before this fault began, so it "
                                                      "tested nothing. Make it earlier, or send more"});
  }
  for (const auto& [path, outlet] : cluster_.external_hosts()) {
    if (supervisor_ &&
        std::ranges::any_of(supervisor_->guests(), [&, &wanted = path](const supervisor::GuestLink& guest) {
          return guest.path() == wanted && guest.has_connected();
        }))
      continue;
    monitor_.report({check::rule::kBadSetup,
                     fmt::format("nothing listened at {0} while the programs ran. Start QEMU with -netdev "
                                 "stream,id=n,server=on,addr.type=unix,addr.path={0}",
                                 path)});
  }
  if (trace_) trace_->finish();
  const Time origin = measure(result, scenario_, groups, monitor_, cluster_, epoch_, end);
  for (const FlowResult& flow : result.flows) {
    if (flow.status == "unfinished" && cluster_.scheduler().empty())
      monitor_.explain_unfinished(flow.source, flow.qp);
  }
  result.checked = checker_ && scenario_.checker && stand_ins_.gpus;
  if (result.checked) result.findings = checker_->ledger().findings();
  const Time last = std::max(end, result.findings.empty() ? end : result.findings.back().time);
  for (const check::Finding& finding : monitor_.findings())
    result.findings.emplace_back(finding).time = std::min(finding.time, last);
  std::ranges::stable_sort(result.findings, {}, &check::Finding::time);
  for (check::Finding& finding : result.findings) finding.time = std::max(finding.time, origin) - origin;
  if (recorder_) result.recording = recorder_->finish(notes_);
  if (survey_) {
    survey_->stop(end);
    std::vector<std::string> causes = find_causes(scenario_, result, *survey_, monitor_, origin);
    result.view.emplace(std::move(*survey_).view(origin)).causes = std::move(causes);
  }
  result.digest = cluster_.digest();
  if (supervisor_) result.irreproducible_because = supervisor_->looseness();
  result.notes.insert(result.notes.begin(), scenario_.notes.begin(), scenario_.notes.end());
  result.notes.insert(result.notes.end(), notes_.begin(), notes_.end());
  judge(result, scenario_);

  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  result.peak_memory_bytes = static_cast<std::uint64_t>(usage.ru_maxrss) * 1024;
  result.wall_seconds = std::chrono::duration<double>(supervisor::Limits::Clock::now() - began_).count();
  return result;
}

}  // namespace verbatim::study
