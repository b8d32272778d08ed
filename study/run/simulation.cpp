// Sets up a simulation and runs it. simulation_end.cpp explains why it stopped and builds its result.
#include "study/run/simulation.hpp"

#include <algorithm>

#include "emu/check/checker.hpp"
#include "study/run/observers/link_monitor.hpp"
#include "study/run/observers/partition_logs.hpp"
#include "study/run/observers/trace_writer.hpp"
#include "study/run/observers/traffic_recorder.hpp"
#include "study/run/results/command_findings.hpp"
#include "study/run/setup/input_files.hpp"
#include "study/run/setup/partitioning.hpp"

namespace verbatim::study {
namespace {

using supervisor::StopReason;

// How often the event loop checks for a signal or the timeout, in wall-clock time.
constexpr auto kLimitCheckInterval = 10ms;

double count_planned_nic_bytes(const std::vector<FlowGroup>& groups) {
  double bytes = 0;
  for (const FlowGroup& group : groups) {
    for (const workloads::Flow& flow : group.traffic.flows) {
      if (flow.path == workloads::Path::kNic) bytes += static_cast<double>(flow.bytes);
    }
  }
  return bytes;
}

}  // namespace

Simulation::Simulation(const Scenario& scenario, const RunOptions& options, Mode mode)
    : scenario_(scenario),
      options_(options),
      limits_(options.timeout),
      cluster_(scenario.cluster, scenario.seed,
               mode == Mode::kSingleCommand ? fabric::Partitioning{}
                                            : choose_partitioning(scenario, options, notes_),
               options.threads),
      findings_(cluster_.scheduler()),
      stalls_(cluster_, scenario.cluster.topology, findings_),
      faults_(cluster_, scenario.faults, [this] { stalls_.report_current_stalls(); }),
      monitor_(cluster_, faults_, jobs_, findings_, stalls_),
      preload_options_{.simulates_clocks = options.simulate_clocks, .emulates_gpus = !options.real_gpu} {
  if (options.capture != nullptr) {
    pcap_writer_.emplace(*options.capture, scenario.cluster.nic.link_layer);
    monitor_.set_pcap_writer(&*pcap_writer_);
  }
  if (options.trace != nullptr)
    trace_writer_ = std::make_unique<TraceWriter>(*options.trace, cluster_, scenario.cluster.topology);
  if (options.collects_fabric_statistics) link_monitor_ = std::make_unique<LinkMonitor>(cluster_);
  attach_observers();
  if (options.shows_progress) progress_.emplace();
  limits_.on_check = [this] {
    sample_nic_activity();
    if (progress_) show_progress();
  };
}

Simulation::~Simulation() = default;

void Simulation::attach_observers() {
  // The monitor attaches itself, so it needs no list while it is the only observer.
  if (!checker_ && !trace_writer_ && !link_monitor_) return;
  observers_.clear();
  if (checker_) observers_.add(*checker_);
  if (trace_writer_) observers_.add(*trace_writer_);
  if (link_monitor_) observers_.add(*link_monitor_);
  if (recorder_) observers_.add(*recorder_);
  // The monitor comes last because it explains an error CQE with what the checker has just recorded about it.
  observers_.add(monitor_);
  cluster_.observe(&observers_, &observers_, &observers_);
}

// The checker cannot see the accesses of kernels that run on a real GPU.
bool Simulation::is_checker_wanted() const {
  return scenario_.is_checker_on && preload_options_.emulates_gpus;
}

supervisor::Supervisor& Simulation::supervisor() {
  if (supervisor_) return *supervisor_;
  // The recorder reads the checker's state, so recording needs a checker even if its findings are not wanted.
  if (is_checker_wanted() || options_.records_traffic) {
    const bool has_external_hosts = !cluster_.external_hosts().empty();
    checker_ =
        std::make_unique<check::Checker>(cluster_.scheduler(), cluster_.nic_count(), has_external_hosts);
    monitor_.set_ledger(&checker_->ledger());
    if (options_.records_traffic) recorder_ = std::make_unique<TrafficRecorder>(cluster_, checker_->ledger());
    attach_observers();
  }
  supervisor_.emplace(cluster_, limits_, monitor_, preload_options_, options_.file_tracking);
  jobs_.set_device_users(&supervisor_->device_users());
  return *supervisor_;
}

void Simulation::launch(supervisor::Command command, JobLabel label, std::uint32_t rank) {
  // With a real GPU, host memory replaces GPU memory, and CUDA cannot share host memory between processes.
  // That rules out gdaki's `peer` transport.
  if (!preload_options_.emulates_gpus && std::getenv("GDAKI_TLS") == nullptr)
    command.environment.try_emplace("GDAKI_TLS", "^peer");
  label.program = std::filesystem::path(command.arguments[0]).filename();
  // A program may read the files that its command line names through raw system calls, which the preloaded
  // library does not see. So those files are recorded as read in any case.
  if (supervisor().journal().tracks_files() && !command.is_built_in) {
    for (const std::filesystem::path& file : list_input_files(command))
      supervisor().journal().record_file(file);
  }
  supervisor().launch(std::move(command));
  jobs_.add(std::move(label));
  rank_of_job_.push_back(rank);
}

bool Simulation::run_setup() {
  constexpr bool kUntilIdle = true;
  const StopReason stop = supervisor_ ? supervisor_->run(kUntilIdle) : StopReason::kIdle;
  setup_end_ = cluster_.scheduler().now();
  handle_stop(stop, /*groups=*/{});
  return stop == StopReason::kIdle;
}

void Simulation::run_workloads(const std::vector<FlowGroup>& groups) {
  planned_bytes_ = count_planned_nic_bytes(groups);
  StopReason stop = supervisor_ ? supervisor_->run() : StopReason::kAllExited;
  if (jobs_.has_user_command() && stop != StopReason::kHang) commands_end_ = cluster_.scheduler().now();

  const bool has_model_ranks = std::ranges::count(groups, RunOn::kModel, &FlowGroup::run_on) > 0;
  if (stop == StopReason::kAllExited && has_model_ranks) stop = run_remaining_events();

  if (supervisor_) {
    report_crashes_and_bypasses(*supervisor_, jobs_, findings_);
    if (stop == StopReason::kAllExited)
      report_unused_hardware(*supervisor_, monitor_, scenario_, cluster_, options_.allow_idle, findings_);
  }
  handle_stop(stop, groups);
}

// Runs the `model` ranks to their end, once no process is left for the supervisor to drive.
StopReason Simulation::run_remaining_events() {
  sim::Partitions& partitions = cluster_.partitions();
  if (partitions.size() > 0) partition_logs_ = std::make_unique<PartitionLogs>(cluster_, monitor_);
  WallClock::time_point next_check = wall_start_;
  while (true) {
    // Routes are normally built on first use, which is not safe while partitions run on several threads.
    if (partition_logs_) cluster_.fabric().build_routes();
    // Faults are timed from the first doorbell and may be due at once, so run one event at a time until then.
    const bool has_more_events = partitions.advance(faults_.is_awaiting_first_doorbell());
    if (partition_logs_) partition_logs_->flush_to_monitor();
    if (!has_more_events) return StopReason::kIdle;

    if (WallClock::now() < next_check) continue;
    next_check = WallClock::now() + kLimitCheckInterval;
    limits_.on_check();
    limits_.read_signals();
    if (limits_.interrupt_signal() != 0) return StopReason::kInterrupt;
    if (limits_.has_timed_out()) return StopReason::kTimeout;
  }
}

// Tracks when the NICs last had work, so that a timeout can tell a slow run from a stuck one.
void Simulation::sample_nic_activity() {
  if (monitor_.activity_count() == sampled_activity_count_) return;
  sampled_activity_count_ = monitor_.activity_count();
  nics_last_active_ = WallClock::now();
}

void Simulation::show_progress() {
  if (!progress_->is_due()) return;
  const Time simulated = cluster_.scheduler().now() - setup_end_;
  const bool has_user_command = std::ranges::any_of(
      scenario_.workloads, [](const Workload& workload) { return workload.program.has_value(); });
  if (has_user_command) {
    // How much a user's command will send is unknown.
    progress_->show(simulated, /*fraction_done=*/std::nullopt);
    return;
  }
  double written_bytes = 0;
  for (fabric::HostId nic = 0; nic < cluster_.nic_count(); ++nic)
    written_bytes += static_cast<double>(cluster_.nic(nic).hardware_counters().written_bytes);
  // The extra byte keeps the fraction below 1 while the run goes on.
  progress_->show(simulated, written_bytes / std::max(planned_bytes_, written_bytes + 1));
}

}  // namespace verbatim::study
