// Runs real processes against the simulated hardware, and decides when the clock may move.
//
// Host code takes no simulated time, so the clock waits until every thread waits. A run that keeps to this is
// reproducible. If a thread spins, or sleeps on the wall clock, for longer than a short allowance while there
// is work to do, the run comes loose: from then on the clock moves regardless, but never faster than wall
// time, so that no retry or RNR timer expires because the machine is slow. If the programs' clocks are
// simulated, it still waits for each running thread to have had its chance to act.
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
#include "emu/supervisor/limits.hpp"
#include "emu/supervisor/server.hpp"
#include "emu/supervisor/simulated_clock.hpp"

namespace verbatim::supervisor {

enum class Stop : std::uint8_t { kIdle, kAllExited, kChildFailed, kHang, kTimeout, kInterrupt };

class Supervisor {
 public:
  Supervisor(machine::Cluster& cluster, Limits& limits, Observer& observer, StandIns stand_ins = {},
             FileJournal files = FileJournal::kNone);

  const std::filesystem::path& directory() const { return directory_.path(); }
  // Returns its job number. Throws LaunchError.
  std::uint32_t launch(Command command);
  // With `until_idle`, it also stops as soon as nothing more can happen.
  Stop run(bool until_idle = false);

  const Children& children() const { return children_; }
  std::vector<Server::Waiter> waiters() const { return server_.waiters(); }
  const std::list<GuestLink>& guests() const { return guests_; }
  const DeviceUsers& users() const { return environment_.users; }
  const Journal& journal() const { return environment_.journal; }
  Journal& journal() { return environment_.journal; }
  // Why the run cannot be repeated exactly; empty if it can.
  const std::string& looseness() const { return looseness_; }

 private:
  using Clock = Limits::Clock;
  using Wall = std::chrono::nanoseconds;

  // What the threads outside calls were doing at the last census.
  struct Outlook {
    bool running = false;
    bool timed = false;
    bool input = false;
    bool built_in_running = false;
    bool built_in_timed = false;
    bool over_allowance = false;
    bool unsettled = false;
    bool any() const { return running || timed; }
  };

  bool loose() const { return !looseness_.empty(); }
  void add_launcher_settings(Command& command);
  void come_loose(const char* reason);
  bool is_built_in(pid_t process) const;
  void collect();
  void pause();
  void note_progress();
  void take_census();
  bool has_work();
  void nudge_pollers();
  bool may_serve();
  bool may_advance();
  bool advance();
  bool pace(Time target);
  bool hung();
  std::optional<Stop> reason_to_stop();
  Stop run_until_stopped(bool until_idle);

  sim::Scheduler& scheduler_;
  Limits& limits_;
  PrivateDirectory directory_;
  std::string preloads_;
  std::string audit_;
  std::map<std::string, std::string> launcher_settings_;
  Environment environment_;
  Server server_;
  Children children_;  // after the server, so that processes die before their connections
  Census census_;
  std::optional<SimulatedClock> simulated_;
  std::list<GuestLink> guests_;
  bool has_unseen_actors_ = false;  // guests, or kernels on a real GPU

  Outlook outlook_;
  bool stirred_ = true;  // a thread may have run since the census
  bool has_built_in_ = false;
  bool has_foreign_ = false;
  std::string looseness_;
  std::map<pid_t, Wall> cpu_baseline_;
  Time paced_until_{};  // wall time is known to have got so far
  Wall patience_{};
  Wall backoff_{};
  Clock::time_point replied_at_;
  Clock::time_point returned_at_;  // when a thread that was expected to call last did
  Clock::time_point census_at_;
  Clock::time_point progress_at_;
  Clock::time_point stalled_at_;
  Clock::time_point paced_at_;
};

}  // namespace verbatim::supervisor
