#include "emu/supervisor/supervisor.hpp"

#include <sys/prctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "emu/supervisor/launch/launchers.hpp"

namespace verbatim::supervisor {
namespace {

// How long the clock waits for a thread that does not wait: in that thread's CPU time, so that a busy machine
// changes nothing; in wall time for a sleep; and in wall time for a stream of short-lived threads.
constexpr auto kCpuAllowance = 300ms;
constexpr auto kSleepAllowance = 300ms;
constexpr auto kStallAllowance = 10s;
// Even in a loose run, the code between two calls of one thread takes no simulated time unless it is this
// long.
constexpr auto kLooseCpuAllowance = 1ms;

// A thread that has had its reply nearly always calls again sooner than a census could be taken. When
// there are more of them than cores, each has this long after the one before.
constexpr auto kReturnTime = 300us;
constexpr auto kShortestPause = 20us;
constexpr auto kLongestPause = 1ms;  // while doorbells are being polled
constexpr auto kLongestIdlePause = 20ms;
constexpr auto kLongestPollerPause = 200us;  // while a host thread polls, and may be counting its turns
constexpr auto kIdleCensusPeriod = 10ms;
constexpr auto kFailureGrace = 50ms;
constexpr int kEventsPerLook = 4096;
// Holding the clock for a thread that polls a CQ takes a census each time, and is given up after so many.
constexpr std::uint64_t kMostSpins = 64;
constexpr const char* kPolled =
    "a host thread ran without waiting, as a polling loop does, while the hardware had work to do";

// How long nothing must happen before it is a hang. A yielding thread may be counting wall time.
constexpr auto kHangGrace = 500ms;
constexpr auto kYieldingHangGrace = 3s;

// The user's own come first.
void append_to_list(Command& command, const char* variable, const std::string& paths) {
  const char* inherited = std::getenv(variable);
  std::string& list =
      command.environment.try_emplace(variable, inherited != nullptr ? inherited : "").first->second;
  list += (list.empty() ? "" : ":") + paths;
}

}  // namespace

Supervisor::Supervisor(machine::Cluster& cluster, Limits& limits, Observer& observer, StandIns stand_ins,
                       FileJournal files)
    : scheduler_(cluster.scheduler()),
      limits_(limits),
      environment_{cluster, observer, directory_.path(),
                   Journal(directory_.path(), files, cluster.host().gpus)},
      server_(environment_, children_),
      children_(limits.original_mask()) {
  for (const std::filesystem::path& library : Installation().preloads(stand_ins))
    preloads_ += (preloads_.empty() ? "" : ":") + directory_.add_library(library).string();
  if (files == FileJournal::kAll) {
    audit_ = directory_.add_library(Installation().audit_library());
    for (const std::filesystem::path& file : Installation().files()) journal().note_file(file);
  }
  if (stand_ins.clocks) environment_.driver.epoch = simulated_.emplace(directory()).epoch();
  for (auto& [path, outlet] : cluster.external_hosts()) guests_.emplace_back(path, outlet);
  if (!guests_.empty()) come_loose("a machine outside the simulator is attached");
  if (!stand_ins.gpus) come_loose("kernels run on a real GPU");
  has_unseen_actors_ = loose();
  if (has_unseen_actors_) journal().note_unknown_reads();
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = std::max(descriptors.rlim_cur, std::min<rlim_t>(descriptors.rlim_max, 16384));
  setrlimit(RLIMIT_NOFILE, &descriptors);
  prctl(PR_SET_TIMERSLACK, 1000);
}

std::uint32_t Supervisor::launch(Command command) {
  const auto job = static_cast<std::uint32_t>(children_.all().size());
  append_to_list(command, "LD_PRELOAD", preloads_);
  command.environment[protocol::kJournalVariable] = journal().path();
  if (journal().takes_files()) command.environment[protocol::kJournalFilesVariable] = "1";
  if (!audit_.empty()) append_to_list(command, "LD_AUDIT", audit_);
  if (!command.directory.empty()) journal().note_file(command.directory, protocol::Entry::kLookedUp);
  // AddressSanitizer would refuse to start behind any preloaded library.
  const char* sanitizer = std::getenv("ASAN_OPTIONS");
  command.environment.try_emplace("ASAN_OPTIONS", sanitizer != nullptr ? sanitizer : "")
      .first->second.insert(0, "verify_asan_link_order=0:");
  // UCX would take SIGSEGV, by which rdtsc is served, past every hook.
  if (simulated_) command.environment.try_emplace("UCX_ERROR_SIGNALS", "SIGILL,SIGBUS,SIGFPE");
  command.environment[protocol::kDirectoryVariable] = directory();
  command.environment[protocol::kJobVariable] = std::to_string(job);
  command.environment[protocol::kHostsVariable] = std::to_string(environment_.cluster.hosts());
  command.environment[protocol::kGpusVariable] = std::to_string(environment_.cluster.host().gpus);
  command.environment[protocol::kNicsVariable] = std::to_string(environment_.cluster.host().nics);
  if (!command.built_in) add_launcher_settings(command);
  if (command.built_in) command.environment[protocol::kClockVariable] = "1";
  (command.built_in ? has_built_in_ : has_foreign_) = true;
  const std::vector<std::filesystem::path> candidates = program_candidates(command);
  for (const std::filesystem::path& candidate : candidates) journal().note_file(candidate);
  if (!command.built_in) journal().note_program(job, candidates.back());
  children_.launch(std::move(command));
  return job;
}

void Supervisor::add_launcher_settings(Command& command) {
  if (launcher_settings_.empty())
    launcher_settings_ = launcher_settings(environment_.cluster, directory(),
                                           directory_.add_library(Installation().remote_shell()));
  for (const auto& [name, value] : launcher_settings_) {
    if (std::getenv(name.c_str()) == nullptr) command.environment.try_emplace(name, value);
  }
}

void Supervisor::come_loose(const char* reason) {
  looseness_ = reason;
  if (!simulated_) server_.loosen();
}

bool Supervisor::is_built_in(pid_t process) const {
  const auto child = std::ranges::find(children_.all(), process, &Children::Child::pid);
  return child != children_.all().end() && child->command.built_in;
}

void Supervisor::collect() {
  std::vector<int> others{limits_.descriptor()};
  for (GuestLink& guest : guests_) {
    if (guest.exchange()) {
      patience_ = {};
      note_progress();
    }
    others.push_back(guest.descriptor());
  }
  const std::size_t expected = server_.expected_calls();
  if (!server_.collect(std::exchange(patience_, {}), others)) return;
  if (server_.expected_calls() < expected) returned_at_ = Clock::now();
  stirred_ = true;
  limits_.read_signals();
  if (children_.reap()) note_progress();
}

// The next `collect` sleeps, a little longer each time.
void Supervisor::pause() {
  patience_ = backoff_ =
      std::clamp<Wall>(backoff_ + backoff_ / 2, kShortestPause, loose() ? kLongestPause : kLongestIdlePause);
  if (server_.next_look() != kNever) patience_ = std::min<Wall>(patience_, kLongestPollerPause);
}

void Supervisor::note_progress() {
  progress_at_ = paced_at_ = Clock::now();
  backoff_ = {};
}

void Supervisor::take_census() {
  outlook_ = {};
  std::set<pid_t> still_expected;
  std::map<pid_t, Wall> baseline;
  for (const ThreadActivity& thread : census_.take(server_.waiting())) {
    const bool running = thread.activity == Activity::kRunning;
    const bool timed = thread.activity == Activity::kTimed;
    outlook_.running |= running;
    outlook_.timed |= timed;
    if (is_built_in(thread.process)) {
      outlook_.built_in_running |= running;
      outlook_.built_in_timed |= timed;
      continue;
    }
    outlook_.input |= thread.activity == Activity::kInput;
    if (!loose() && thread.thread == thread.process && !outlook_.any())
      outlook_.timed = has_unsent_bytes(thread.process);
    // Counted from when the thread was first seen to hold things up.
    const Wall since = baseline[thread.thread] =
        cpu_baseline_.try_emplace(thread.thread, thread.cpu_time).first->second;
    outlook_.over_allowance |= running && thread.cpu_time - since > kCpuAllowance;
    if (simulated_) {
      if (!running) simulated_->forget(thread.thread);
      outlook_.unsettled |=
          loose() && running &&
          !simulated_->has_settled(thread, server_.stimuli(thread.process), server_.expects(thread.thread));
    } else if (loose() && running && thread.cpu_time - since < kLooseCpuAllowance &&
               Clock::now() < replied_at_ + kSleepAllowance) {
      still_expected.insert(thread.thread);
    }
  }
  server_.expect_only(still_expected);
  cpu_baseline_ = outlook_.running ? std::move(baseline) : decltype(baseline){};
  census_at_ = Clock::now();
  // A thread that called during the census looked asleep to it.
  stirred_ = false;
  collect();
  stirred_ = stirred_ || outlook_.any();
}

bool Supervisor::has_work() {
  // A thread with a timeout needs its simulated clock to move.
  return server_.has_requests() || !scheduler_.empty() || server_.next_deadline() != kNever ||
         (simulated_ && outlook_.timed);
}

// While the clock is held for one thread, another may be polling for that thread's stores.
void Supervisor::nudge_pollers() {
  if (!has_foreign_ || has_work() || Clock::now() < replied_at_ + kLongestPause) return;
  server_.serve(true);
  if (!server_.release(true)) return;
  replied_at_ = Clock::now();
  stirred_ = true;
}

bool Supervisor::may_serve() {
  if (!stirred_ || (loose() && !has_built_in_ && !simulated_ && server_.expected_calls() == 0)) return true;
  if (server_.expected_calls() > 0 && Clock::now() < std::max(replied_at_, returned_at_) + kReturnTime) {
    patience_ = kReturnTime;
    return false;
  }
  take_census();
  if (loose()) {
    const bool held = outlook_.built_in_running || outlook_.unsettled || server_.expected_calls() > 0;
    if (held) pause();
    return !held;
  }
  if (!outlook_.any()) return !stirred_;
  if (!outlook_.running) return true;
  pause();
  nudge_pollers();
  if (!outlook_.over_allowance && Clock::now() < stalled_at_ + kStallAllowance) return false;
  // A doorbell is work too. Taking it early changes nothing, since the clock has not moved.
  if (server_.take_stores()) note_progress();
  if (!has_work()) stalled_at_ = Clock::now();
  if (outlook_.built_in_running || !has_work()) return false;
  come_loose(kPolled);
  return true;
}

bool Supervisor::may_advance() {
  if (outlook_.built_in_timed) return false;
  if (loose() || !outlook_.timed) return true;
  if (!has_work() || Clock::now() < std::max(stalled_at_, progress_at_) + kSleepAllowance) return false;
  come_loose("a host thread slept on the wall clock while the hardware had work to do");
  return true;
}

// In a loose run, whether wall time has caught up with `target`. If not, the clock goes as far as it may.
bool Supervisor::pace(Time target) {
  const Time gap = target - scheduler_.now();
  Clock::time_point wall = Clock::now();
  // A sleep this short would overshoot many times over.
  while (gap < kShortestPause && wall - paced_at_ < gap) wall = Clock::now();
  const Wall passed = wall - std::exchange(paced_at_, wall);
  if (passed >= std::chrono::ceil<Wall>(gap)) {
    paced_until_ = target + std::min<Time>(std::min<Wall>(passed, 1s) - gap, kShortestPause);
    return true;
  }
  if (gap > kIdleCensusPeriod && !has_unseen_actors_ && wall > census_at_ + kIdleCensusPeriod) {
    take_census();
    if (!stirred_) return !server_.take_stores();  // nobody can act before the timer does
  }
  scheduler_.advance_to(std::min<Time>(scheduler_.now() + passed, scheduler_.next_time()));
  pause();
  patience_ = std::min(patience_, std::chrono::ceil<Wall>(gap));
  return false;
}

// Runs events until a thread can go on. False if there is nothing left to run.
bool Supervisor::advance() {
  Time deadline = server_.next_deadline();
  if (simulated_ && outlook_.timed) deadline = std::min<Time>(deadline, scheduler_.now() + kLongestPause);
  if (scheduler_.empty() && deadline == kNever) return false;
  deadline = std::min(deadline, server_.next_look());
  for (int events = 0; events < kEventsPerLook; ++events) {
    const Time next = std::min(scheduler_.next_time(), deadline);
    // Threads wake only between instants.
    if (next > scheduler_.now() && (environment_.attention || (scheduler_.empty() && events > 0))) break;
    const bool paced = loose() && next > std::max(scheduler_.now(), paced_until_);
    if (paced && !pace(next)) break;
    if (events == 0 || paced) note_progress();
    if (scheduler_.next_time() <= deadline) {
      scheduler_.step();
    } else {
      scheduler_.advance_to(deadline);
      break;
    }
  }
  return true;
}

// The hardware has nothing to do. It is a hang if somebody waits for it and nobody else can act.
bool Supervisor::hung() {
  if (loose() && Clock::now() > census_at_ + kIdleCensusPeriod) take_census();
  const std::vector<Server::Waiter> waiters = server_.waiters();
  if (outlook_.any() || outlook_.input || has_unseen_actors_ ||
      std::ranges::any_of(waiters, &Server::Waiter::spins))
    progress_at_ = Clock::now();
  const bool yielding = std::ranges::any_of(
      waiters, [](const Server::Waiter& waiter) { return waiter.yields && !waiter.only_hardware; });
  const Wall grace = yielding ? Wall(kYieldingHangGrace) : Wall(has_foreign_ ? kHangGrace : 0ms);
  if (Clock::now() < progress_at_ + grace) return false;
  for (std::uint32_t rank = 0; waiters.empty() && rank < environment_.cluster.ranks(); ++rank) {
    if (!environment_.cluster.gpu(rank).stuck().empty()) return true;
  }
  return !waiters.empty();
}

std::optional<Stop> Supervisor::reason_to_stop() {
  if (limits_.interrupt() != 0) return Stop::kInterrupt;
  if (children_.first_failure()) {
    // A dying process closes its sockets before it can be reaped, so a peer that it took along may come
    // first.
    if (!children_.all_exited()) std::this_thread::sleep_for(kFailureGrace);
    children_.reap();
    return Stop::kChildFailed;
  }
  if (children_.all_exited()) return Stop::kAllExited;
  if (limits_.timed_out()) return Stop::kTimeout;
  return std::nullopt;
}

Stop Supervisor::run(bool until_idle) {
  const Stop stop = run_until_stopped(until_idle);
  // A doorbell that has just rung must not be reported as missing.
  if (stop == Stop::kTimeout) server_.take_stores();
  for (const auto& [pid, status] : children_.take_orphans()) environment_.users.note_end(pid, status);
  environment_.catch_up();
  return stop;
}

Stop Supervisor::run_until_stopped(bool until_idle) {
  stirred_ = true;
  stalled_at_ = Clock::now();
  note_progress();
  for (bool idle = false, looked = false;;) {
    collect();
    limits_.look_up();
    if (const std::optional<Stop> stop = reason_to_stop()) return *stop;
    if (!loose() && !simulated_ && server_.spins() > kMostSpins) come_loose(kPolled);
    if (!may_serve()) continue;

    if (simulated_) simulated_->show(scheduler_.now());
    const bool rung = server_.take_stores();
    const bool acted = server_.serve();
    if (rung || acted) note_progress();
    if (!outlook_.timed || acted) stalled_at_ = Clock::now();
    const bool look_again = std::exchange(idle, false) && !rung && !acted && scheduler_.empty();
    looked = (looked || look_again) && !rung && !acted;
    if (scheduler_.next_time() > scheduler_.now() && server_.release(look_again)) {
      replied_at_ = Clock::now();
      stirred_ = true;
      cpu_baseline_.clear();
      continue;
    }
    if (!may_advance()) {
      pause();
      nudge_pollers();
    } else if (!advance()) {
      if (children_.reap()) continue;
      if (until_idle) return Stop::kIdle;
      // Even a built-in rank may have yielded for something else, such as a leak checker.
      if (hung() && looked) return Stop::kHang;
      idle = true;
      pause();
      stirred_ = stirred_ || Clock::now() > census_at_ + kIdleCensusPeriod;
    }
  }
}

}  // namespace verbatim::supervisor
