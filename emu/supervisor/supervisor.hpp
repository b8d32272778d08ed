// The Supervisor runs Linux processes against the simulated hardware, and decides when the simulated clock
// may advance. The study layer creates one for each run that has any processes.
//
// Host code takes no simulated time, so the clock normally advances only while every thread is waiting. Such
// a run is reproducible. If a thread keeps spinning, or sleeps on the wall clock, while the hardware has work
// to do, the run becomes free-running. The clock then advances without waiting for threads, but never faster
// than wall time, so that a slow machine cannot make a retry or RNR timer expire. Under `--clock simulated`,
// a free-running clock still waits until each running thread has had time to react to what has happened.
//
// A job is one launched command with all its descendants. A built-in rank is a job that runs Verbatim's own
// rank program; every other job is a user's program.
#pragma once

#include <chrono>
#include <cstdint>
#include <list>
#include <map>
#include <string>
#include <vector>

#include "emu/supervisor/census.hpp"
#include "emu/supervisor/guest_link.hpp"
#include "emu/supervisor/launch/children.hpp"
#include "emu/supervisor/launch/installation.hpp"
#include "emu/supervisor/launch/private_directory.hpp"
#include "emu/supervisor/run_limits.hpp"
#include "emu/supervisor/server.hpp"
#include "emu/supervisor/simulated_clock.hpp"

namespace verbatim::supervisor {

enum class StopReason : std::uint8_t { kIdle, kAllExited, kChildFailed, kHang, kTimeout, kInterrupt };

class Supervisor {
 public:
  Supervisor(machine::Cluster& cluster, RunLimits& limits, Observer& observer,
             PreloadOptions preload_options = {}, FileTracking file_tracking = FileTracking::kNone);

  // Returns the run's private folder.
  const std::filesystem::path& directory() const { return directory_.path(); }
  // Starts a command, and returns its job number. Throws LaunchError.
  std::uint32_t launch(Command command);
  // Runs until there is a reason to stop. With `until_idle`, it also stops once nothing more can happen.
  StopReason run(bool until_idle = false);

  const Children& children() const { return children_; }
  std::vector<Server::Waiter> waiters() const { return server_.waiters(); }
  const std::list<GuestLink>& guests() const { return guests_; }
  const DeviceUsers& device_users() const { return device_users_; }
  const Journal& journal() const { return journal_; }
  Journal& journal() { return journal_; }
  // Returns why the run became free-running, and so cannot be repeated exactly. It is empty otherwise.
  const std::string& free_running_reason() const { return free_running_reason_; }

 private:
  using WallClock = RunLimits::Clock;
  using WallDuration = std::chrono::nanoseconds;

  // What the last census (census.hpp) found the threads doing, apart from those that were waiting for the
  // simulator's reply. Each flag is set if it holds for at least one thread.
  struct ThreadSummary {
    bool is_running = false;
    bool is_in_timed_sleep = false;
    bool awaits_input = false;
    bool built_in_is_running = false;
    bool built_in_is_in_timed_sleep = false;
    bool has_exceeded_cpu_allowance = false;
    bool is_still_reacting = false;  // see SimulatedClock::has_had_time_to_react

    bool may_act_by_itself() const { return is_running || is_in_timed_sleep; }
  };

  // supervisor.cpp defines the set-up.
  void add_preloads(Command& command) const;
  void add_run_variables(Command& command, std::uint32_t job) const;
  void add_mpi_settings(Command& command);
  bool is_free_running() const { return !free_running_reason_.empty(); }
  void start_free_running(const char* reason);

  // run_loop.cpp defines the main loop and its timing policy.
  StopReason run_until_stopped(bool until_idle);
  std::optional<StopReason> reason_to_stop();
  void receive_messages();
  void back_off();
  void record_progress();
  bool is_built_in(pid_t process) const;
  void take_census();
  bool is_census_old() const;
  bool has_simulated_work();
  void wake_pollers_while_clock_is_held();
  bool may_serve_requests();
  bool give_up_on_running_threads();
  bool may_advance_clock();
  bool advance_clock();
  bool pace_to_wall_clock(Time target);
  bool check_for_hang();

  machine::Cluster& cluster_;
  sim::Scheduler& scheduler_;
  RunLimits& limits_;
  PrivateDirectory directory_;
  std::string preload_list_;   // for LD_PRELOAD
  std::string audit_library_;  // for LD_AUDIT; empty if none is needed
  std::map<std::string, std::string> mpi_settings_;
  RunFlags flags_;
  Journal journal_;
  DeviceUsers device_users_;
  cuda::Driver cuda_driver_;
  kernel::Kernel kernel_;
  Server server_;
  Children children_;  // after the server, so that the processes are killed before their connections close
  Census census_;
  std::optional<SimulatedClock> simulated_clock_;
  std::list<GuestLink> guests_;

  bool has_built_in_ranks_ = false;
  bool has_user_programs_ = false;
  // Virtual machines (guests) and kernels on a real GPU can act at any time, and no census sees them.
  bool has_external_actors_ = false;
  std::string free_running_reason_;

  ThreadSummary threads_;
  bool needs_census_ = true;  // a thread may have run since the last census
  // Each thread's CPU time when it was first seen to hold the clock back.
  std::map<pid_t, WallDuration> cpu_time_baselines_;
  WallDuration next_receive_timeout_{};
  WallDuration backoff_{};
  // In a free-running run, wall time is known to have caught up with this simulated time.
  Time paced_until_{};

  WallClock::time_point last_reply_at_;
  WallClock::time_point last_expected_call_at_;  // when an expected thread last called again
  WallClock::time_point last_census_at_;
  WallClock::time_point last_progress_at_;
  WallClock::time_point stall_began_at_;  // when threads began to hold the clock back
  WallClock::time_point last_paced_at_;   // wall time up to here has been credited to the simulated clock
};

}  // namespace verbatim::supervisor
