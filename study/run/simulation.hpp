// A Simulation owns everything that one run of a scenario needs: the emulated cluster, the supervisor of the
// processes, the injected faults and the observers. run.cpp drives it in four steps: launch(), run_setup(),
// run_workloads() and finish().
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "emu/supervisor/supervisor.hpp"
#include "study/run/observers/observer_list.hpp"
#include "study/run/observers/progress.hpp"
#include "study/run/observers/run_monitor.hpp"
#include "study/run/run.hpp"
#include "study/run/setup/rank_assignment.hpp"

namespace verbatim::check {
class Checker;
enum class StopReason : std::uint8_t;
}  // namespace verbatim::check

namespace verbatim::study {

class LinkMonitor;
class PartitionLogs;
class TraceWriter;
class TrafficRecorder;

class Simulation {
 public:
  enum class Mode : std::uint8_t {
    kScenarioWorkloads,
    kSingleCommand,  // One command replaces the workloads. Such a run is never partitioned.
  };

  Simulation(const Scenario& scenario, const RunOptions& options, Mode mode);
  ~Simulation();

  const Scenario& scenario() const { return scenario_; }
  machine::Cluster& cluster() { return cluster_; }
  // Creates the supervisor on first use, since a run of only `model` ranks needs no socket and no folder.
  supervisor::Supervisor& supervisor();

  // Starts a process as the next job. A job is one launched process with its descendants.
  void launch(supervisor::Command command, JobLabel label, std::uint32_t rank);
  // Runs until the processes launched so far have set themselves up and are waiting. The run's time is
  // counted from then. Returns false if the run stopped first, for example because a process failed.
  bool run_setup();
  // Runs to the end, or to the first failure.
  void run_workloads(const std::vector<FlowGroup>& groups);
  // Completes `result`, which must already list the workloads, and decides its verdict.
  Result finish(Result result, const std::vector<FlowGroup>& groups);

 private:
  using WallClock = supervisor::RunLimits::Clock;

  // Defined in simulation.cpp.
  void attach_observers();
  bool is_checker_wanted() const;
  supervisor::StopReason run_remaining_events();
  void sample_nic_activity();
  void show_progress();

  // Defined in simulation_end.cpp.
  void handle_stop(supervisor::StopReason stop, const std::vector<FlowGroup>& groups);
  void report_failed_process();
  void report_hang(const std::vector<FlowGroup>& groups);
  void report_timeout();
  check::Finding explain_waits(check::StopReason ending, bool skip_built_in_ranks);
  void report_unfired_faults(Time end);
  void report_unconnected_guests();
  void report_unfinished_flows(const Result& result);
  void collect_findings(Result& result, Time origin, Time end) const;

  const Scenario& scenario_;
  RunOptions options_;
  WallClock::time_point wall_start_ = WallClock::now();
  supervisor::RunLimits limits_;
  std::optional<ProgressLine> progress_;
  std::vector<std::string> notes_;
  machine::Cluster cluster_;
  JobLabels jobs_;
  FindingLog findings_;
  StallReporter stalls_;
  FaultInjector faults_;

  // The observers. Only the monitor is always present.
  std::optional<PcapWriter> pcap_writer_;
  RunMonitor monitor_;
  std::unique_ptr<check::Checker> checker_;
  std::unique_ptr<TraceWriter> trace_writer_;
  std::unique_ptr<LinkMonitor> link_monitor_;
  std::unique_ptr<TrafficRecorder> recorder_;
  std::unique_ptr<PartitionLogs> partition_logs_;
  ObserverList observers_;

  supervisor::PreloadOptions preload_options_;
  std::optional<supervisor::Supervisor> supervisor_;
  std::vector<std::uint32_t> rank_of_job_;

  Time setup_end_{};                  // The simulated time at which run_setup() returned.
  std::optional<Time> commands_end_;  // The simulated time at which the users' commands ended.
  double planned_bytes_ = 0;          // The payload that built-in flows will send through NICs.
  bool is_partial_ = false;           // A signal or the timeout stopped the run.
  bool has_process_failed_ = false;
  std::uint64_t sampled_activity_count_ = 0;  // RunMonitor::activity_count() at the last sample.
  WallClock::time_point nics_last_active_;    // When a sample last found that the count had grown.
};

}  // namespace verbatim::study
