// One run: its hardware, its processes, and what has been seen of them.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "emu/supervisor/supervisor.hpp"
#include "study/run/observers/fanout.hpp"
#include "study/run/observers/monitor.hpp"
#include "study/run/observers/progress.hpp"
#include "study/run/run.hpp"
#include "study/run/setup/rank_assignment.hpp"

namespace verbatim::check {
class Checker;
enum class Ending : std::uint8_t;
}  // namespace verbatim::check

namespace verbatim::study {

class Recorder;
class Relay;
class Survey;
class Trace;

class Session {
 public:
  // A `whole` one is never partitioned.
  Session(const Scenario& scenario, const RunOptions& options, bool whole = false);
  ~Session();

  const Scenario& scenario() const { return scenario_; }
  machine::Cluster& cluster() { return cluster_; }
  Monitor& monitor() { return monitor_; }
  // Made on first use: a run of `model` ranks alone needs no socket and no folder.
  supervisor::Supervisor& supervisor();
  void launch(supervisor::Command command, JobLabel label, std::uint32_t rank);

  // Lets the processes set themselves up. Time then starts to count. False if one has failed.
  bool settle();
  // Runs to the end, or to the first failure.
  void run(const std::vector<FlowGroup>& groups);
  // `result` comes with its workloads' names.
  Result finish(Result result, const std::vector<FlowGroup>& groups);

 private:
  supervisor::Stop drain();
  void conclude(supervisor::Stop stop, const std::vector<FlowGroup>& groups);
  void report_failure();
  check::Finding explain_waits(bool skip_built_in, check::Ending ending);
  void note_work();
  void observe();
  void show_progress();

  const Scenario& scenario_;
  RunOptions options_;
  supervisor::Limits::Clock::time_point began_ = supervisor::Limits::Clock::now();
  supervisor::Limits limits_;
  std::optional<Progress> progress_;
  std::vector<std::string> notes_;
  machine::Cluster cluster_;
  Faults faults_;
  std::optional<Capture> capture_;
  Monitor monitor_;
  std::unique_ptr<check::Checker> checker_;
  std::unique_ptr<Trace> trace_;
  std::unique_ptr<Survey> survey_;
  std::unique_ptr<Recorder> recorder_;
  std::unique_ptr<Relay> relay_;
  Fanout fanout_;
  supervisor::StandIns stand_ins_;
  std::optional<supervisor::Supervisor> supervisor_;
  std::vector<std::uint32_t> ranks_;  // by job
  Time epoch_{};
  double planned_bytes_ = 0;
  bool partial_ = false;
  bool process_failed_ = false;
  std::uint64_t work_count_ = 0;
  supervisor::Limits::Clock::time_point worked_at_;  // when the NICs were last seen to have work
  std::optional<Time> commands_ended_;
};

// Fills in the flows and metrics of a result whose workloads are named. Returns the time that others count
// from.
Time measure(Result& result, const Scenario& scenario, const std::vector<FlowGroup>& groups, Monitor& monitor,
             machine::Cluster& cluster, Time epoch, Time end);

}  // namespace verbatim::study
