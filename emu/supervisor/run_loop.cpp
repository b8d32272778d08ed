// The Supervisor's main loop, and its policy for when the simulated clock may advance. Each turn of the loop:
//
//   1. receives requests, and goes no further until every thread is waiting (may_serve_requests);
//   2. passes doorbells to the NICs, serves the requests, and replies to the threads whose wait is over;
//   3. if no thread was woken, runs simulated events until one can be (advance_clock);
//   4. if no event is left, decides whether the run has hung (check_for_hang).
//
// "The clock" is the simulated one. It normally waits for every thread, and a run in which it has stopped
// doing so is free-running (supervisor.hpp). A census reads from /proc what each thread is doing
// (census.hpp). A poller is a thread that has told the simulator that it is busy-waiting, and an expected
// thread is one that has had a reply and has not called again (server.hpp). A built-in rank is a process of
// Verbatim's own rank program.
//
// The values of the constants below are arbitrary, and model nothing in hardware.
#include <algorithm>
#include <thread>

#include "emu/supervisor/supervisor.hpp"

namespace verbatim::supervisor {
namespace {

// The allowances say how long a thread may hold the clock back before the run becomes free-running.
// A running thread is measured in its own CPU time, so that a busy machine changes nothing.
constexpr auto kCpuAllowance = 300ms;
// A thread that sleeps with a timeout is measured in wall time.
constexpr auto kSleepAllowance = 300ms;
// This wall time catches a stream of short-lived threads, none of which uses up its own allowance.
constexpr auto kStallAllowance = 10s;
// Even in a free-running run, the code between two calls of a thread takes no simulated time unless it uses
// this much CPU time.
constexpr auto kFreeRunningCpuAllowance = 1ms;
// Each time the clock is held for a thread that polls a CQ, a census is needed. After this many, the run
// becomes free-running.
constexpr std::uint64_t kMaxCqPolls = 64;
constexpr const char* kBusyThreadReason =
    "a host thread ran without waiting, as a polling loop does, while the hardware had work to do";

// A thread that has had its reply nearly always calls again sooner than a census could be taken, so the loop
// first waits this long. With more threads than cores, the wait restarts each time one of them calls.
constexpr auto kExpectedCallTime = 300us;

// When it has nothing to do, the loop sleeps in wall time for longer and longer, within these bounds.
constexpr auto kMinBackoff = 20us;
constexpr auto kMaxBackoff = 20ms;
constexpr auto kMaxFreeRunningBackoff = 1ms;    // Running threads may ring doorbells at any time.
constexpr auto kMaxBackoffWithPollers = 200us;  // A poller may give up after a number of polls.

// While a thread holds the clock back, pollers are woken this often in wall time.
constexpr auto kPollerWakePeriod = 1ms;
// Under `--clock simulated`, a thread that sleeps with a timeout gets to check its clock after this much
// simulated time.
constexpr Time kMaxStepDuringTimedSleep = 1ms;
// While nothing happens, a census counts as out of date after this much wall time.
constexpr auto kIdleCensusPeriod = 10ms;
// The loop checks for requests and signals after this many events.
constexpr int kMaxEventsPerTurn = 4096;

// A run has hung once nothing has happened for this much wall time. A thread that yields gets longer, because
// it may be waiting for a wall-clock deadline. A run of only built-in ranks gets no grace period.
constexpr auto kHangGrace = 500ms;
constexpr auto kHangGraceWithPollers = 3s;
// After a process fails, the loop waits this long to find out which process failed first.
constexpr auto kFailureGrace = 50ms;

}  // namespace

StopReason Supervisor::run(bool until_idle) {
  const StopReason stop = run_until_stopped(until_idle);
  // The report of a timeout must not say that a doorbell is missing if it has only just rung.
  if (stop == StopReason::kTimeout) server_.scan_cpu_stores();
  for (const ProcessExit exit : children_.extract_orphan_exits()) device_users_.record_exit(exit);
  device_users_.update();
  return stop;
}

StopReason Supervisor::run_until_stopped(bool until_idle) {
  needs_census_ = true;
  stall_began_at_ = WallClock::now();
  record_progress();
  bool found_no_events = false;         // in the previous turn
  bool have_pollers_rechecked = false;  // since a thread last did anything
  while (true) {
    receive_messages();
    limits_.on_check();
    if (const std::optional<StopReason> stop = reason_to_stop()) return *stop;
    if (!is_free_running() && !simulated_clock_ && server_.cq_poll_count() > kMaxCqPolls)
      start_free_running(kBusyThreadReason);
    if (!may_serve_requests()) continue;

    if (simulated_clock_) simulated_clock_->publish(scheduler_.now());
    const bool doorbell_rang = server_.scan_cpu_stores();
    const bool served_requests = server_.serve_requests();
    const bool has_thread_acted = doorbell_rang || served_requests;
    if (has_thread_acted) record_progress();
    if (!threads_.is_in_timed_sleep || served_requests) stall_began_at_ = WallClock::now();

    // When the hardware is idle, a poller may be waiting for something that the simulator cannot see. Even a
    // built-in rank may have yielded for another reason, such as inside a leak checker. So all pollers are
    // woken once more before the run can count as hung.
    const bool must_wake_all_pollers = found_no_events && !has_thread_acted && scheduler_.empty();
    found_no_events = false;
    if (must_wake_all_pollers) have_pollers_rechecked = true;
    if (has_thread_acted) have_pollers_rechecked = false;

    const bool is_instant_complete = scheduler_.next_time() > scheduler_.now();
    const auto pollers = must_wake_all_pollers ? Server::WakePollers::kAll : Server::WakePollers::kOnlyIfDue;
    if (is_instant_complete && server_.send_due_replies(pollers)) {
      last_reply_at_ = WallClock::now();
      needs_census_ = true;
      cpu_time_baselines_.clear();
      continue;
    }

    if (!may_advance_clock()) {
      back_off();
      wake_pollers_while_clock_is_held();
      continue;
    }
    if (advance_clock() || children_.reap()) continue;

    if (until_idle) return StopReason::kIdle;
    if (check_for_hang() && have_pollers_rechecked) return StopReason::kHang;
    found_no_events = true;
    back_off();
    if (is_census_old()) needs_census_ = true;
  }
}

std::optional<StopReason> Supervisor::reason_to_stop() {
  if (limits_.interrupt_signal() != 0) return StopReason::kInterrupt;
  if (children_.first_failed_job()) {
    // A dying process closes its sockets before it can be reaped. So a peer that failed because of that may
    // be reaped first.
    if (!children_.have_all_exited()) std::this_thread::sleep_for(kFailureGrace);
    children_.reap();
    return StopReason::kChildFailed;
  }
  if (children_.have_all_exited()) return StopReason::kAllExited;
  if (limits_.has_timed_out()) return StopReason::kTimeout;
  return std::nullopt;
}

// Receives requests, signals and guests' frames. This is the only place where the loop sleeps.
void Supervisor::receive_messages() {
  std::vector<int> other_descriptors{limits_.signal_descriptor()};
  for (GuestLink& guest : guests_) {
    if (guest.exchange_frames()) {
      next_receive_timeout_ = {};
      record_progress();
    }
    other_descriptors.push_back(guest.descriptor());
  }
  const WallDuration timeout = std::exchange(next_receive_timeout_, {});
  const std::size_t expected_before = server_.expected_thread_count();
  if (!server_.receive(timeout, other_descriptors)) return;
  if (server_.expected_thread_count() < expected_before) last_expected_call_at_ = WallClock::now();
  needs_census_ = true;
  limits_.read_signals();
  if (children_.reap()) record_progress();
}

// Makes the next `receive_messages` sleep, half as long again as the time before.
void Supervisor::back_off() {
  const WallDuration max_backoff = is_free_running() ? kMaxFreeRunningBackoff : kMaxBackoff;
  backoff_ = std::clamp<WallDuration>(backoff_ + backoff_ / 2, kMinBackoff, max_backoff);
  next_receive_timeout_ = backoff_;
  if (server_.next_poll() != kNever)
    next_receive_timeout_ = std::min<WallDuration>(backoff_, kMaxBackoffWithPollers);
}

// Notes that something has happened, which restarts the wait for a hang and ends the back-off.
void Supervisor::record_progress() {
  last_progress_at_ = WallClock::now();
  last_paced_at_ = last_progress_at_;
  backoff_ = {};
}

bool Supervisor::is_built_in(pid_t process) const {
  const auto child = std::ranges::find(children_.all(), process, &Children::Child::pid);
  return child != children_.all().end() && child->command.is_built_in;
}

bool Supervisor::is_census_old() const { return WallClock::now() > last_census_at_ + kIdleCensusPeriod; }

// Updates `threads_`, decides which threads are still expected to call, and receives any new requests.
void Supervisor::take_census() {
  threads_ = {};
  std::set<pid_t> still_expected;
  std::map<pid_t, WallDuration> new_baselines;
  for (const ThreadActivity& thread : census_.take(server_.threads_in_calls())) {
    const bool is_running = thread.activity == Activity::kRunning;
    const bool is_in_timed_sleep = thread.activity == Activity::kTimedSleep;
    threads_.is_running |= is_running;
    threads_.is_in_timed_sleep |= is_in_timed_sleep;
    if (is_built_in(thread.process)) {
      threads_.built_in_is_running |= is_running;
      threads_.built_in_is_in_timed_sleep |= is_in_timed_sleep;
      continue;
    }
    threads_.awaits_input |= thread.activity == Activity::kAwaitsInput;
    // Bytes that TCP holds back act like a timed sleep. The check is costly, so it is made only once for each
    // process, and only if it could change the outcome.
    const bool is_main_thread = thread.thread == thread.process;
    if (!is_free_running() && is_main_thread && !threads_.may_act_by_itself())
      threads_.is_in_timed_sleep = has_unsent_tcp_bytes(thread.process);

    const WallDuration baseline =
        cpu_time_baselines_.try_emplace(thread.thread, thread.cpu_time).first->second;
    new_baselines[thread.thread] = baseline;
    if (!is_running) {
      if (simulated_clock_) simulated_clock_->reset_reaction_timer(thread.thread);
      continue;
    }
    const WallDuration cpu_time_used = thread.cpu_time - baseline;
    threads_.has_exceeded_cpu_allowance |= cpu_time_used > kCpuAllowance;
    if (!is_free_running()) continue;
    if (simulated_clock_) {
      threads_.is_still_reacting |= !simulated_clock_->has_had_time_to_react(
          thread, server_.stimulus_count(thread.process), server_.is_expected(thread.thread));
    } else if (cpu_time_used < kFreeRunningCpuAllowance &&
               WallClock::now() < last_reply_at_ + kSleepAllowance) {
      still_expected.insert(thread.thread);
    }
  }
  server_.stop_expecting_all_but(still_expected);
  if (!threads_.is_running) new_baselines.clear();
  cpu_time_baselines_ = std::move(new_baselines);
  last_census_at_ = WallClock::now();

  // A thread that made a call during the census looked asleep. Receiving its request asks for a new census.
  needs_census_ = false;
  receive_messages();
  if (threads_.may_act_by_itself()) needs_census_ = true;
}

// Returns whether anything is waiting for the clock to advance.
bool Supervisor::has_simulated_work() {
  const bool has_simulated_timeout = simulated_clock_ && threads_.is_in_timed_sleep;
  return server_.has_requests_other_than_polls() || !scheduler_.empty() || server_.next_wakeup() != kNever ||
         has_simulated_timeout;
}

// While one thread holds the clock back, another may be polling for that thread's stores.
void Supervisor::wake_pollers_while_clock_is_held() {
  if (!has_user_programs_ || has_simulated_work() || WallClock::now() < last_reply_at_ + kPollerWakePeriod)
    return;
  server_.serve_requests(Server::Requests::kPollsOnly);
  if (!server_.send_due_replies(Server::WakePollers::kAll)) return;
  last_reply_at_ = WallClock::now();
  needs_census_ = true;
}

// Returns whether the requests of this instant are complete, because no thread that could add one is running.
// To find out, it may take a census. It may also arrange for the loop to sleep, or start free running.
bool Supervisor::may_serve_requests() {
  const bool expects_calls = server_.expected_thread_count() > 0;
  const bool waits_for_no_thread =
      is_free_running() && !has_built_in_ranks_ && !simulated_clock_ && !expects_calls;
  if (!needs_census_ || waits_for_no_thread) return true;
  if (expects_calls &&
      WallClock::now() < std::max(last_reply_at_, last_expected_call_at_) + kExpectedCallTime) {
    next_receive_timeout_ = kExpectedCallTime;
    return false;
  }

  take_census();
  if (is_free_running()) {
    const bool must_wait =
        threads_.built_in_is_running || threads_.is_still_reacting || server_.expected_thread_count() > 0;
    if (must_wait) back_off();
    return !must_wait;
  }
  if (!threads_.may_act_by_itself()) return !needs_census_;
  // A thread in a timed sleep delays only the clock, not the requests. See `may_advance_clock`.
  if (!threads_.is_running) return true;
  back_off();
  wake_pollers_while_clock_is_held();
  return give_up_on_running_threads();
}

// Starts free running and returns true if a user's thread has held up simulated work for too long.
bool Supervisor::give_up_on_running_threads() {
  if (!threads_.has_exceeded_cpu_allowance && WallClock::now() < stall_began_at_ + kStallAllowance)
    return false;
  // A doorbell is work too. Passing it on early changes nothing, because the clock has not advanced.
  if (server_.scan_cpu_stores()) record_progress();
  if (!has_simulated_work()) {
    stall_began_at_ = WallClock::now();
    return false;
  }
  // A built-in rank always tells the simulator when it waits, so the clock waits for it however long it runs.
  if (threads_.built_in_is_running) return false;
  start_free_running(kBusyThreadReason);
  return true;
}

// A thread that sleeps on the wall clock holds the simulated clock back until its allowance is used up. This
// function then starts free running.
bool Supervisor::may_advance_clock() {
  if (threads_.built_in_is_in_timed_sleep) return false;
  if (is_free_running() || !threads_.is_in_timed_sleep) return true;
  if (!has_simulated_work()) return false;
  if (WallClock::now() < std::max(stall_began_at_, last_progress_at_) + kSleepAllowance) return false;
  start_free_running("a host thread slept on the wall clock while the hardware had work to do");
  return true;
}

// Runs events until a thread may be able to continue. Returns false if there was nothing to run.
bool Supervisor::advance_clock() {
  Time deadline = server_.next_wakeup();
  if (simulated_clock_ && threads_.is_in_timed_sleep)
    deadline = std::min(deadline, scheduler_.now() + kMaxStepDuringTimedSleep);
  if (scheduler_.empty() && deadline == kNever) return false;
  deadline = std::min(deadline, server_.next_poll());

  for (int events_run = 0; events_run < kMaxEventsPerTurn; ++events_run) {
    const Time next = std::min(scheduler_.next_time(), deadline);
    // Threads wake only after all events of an instant have run.
    const bool is_instant_complete = next > scheduler_.now();
    const bool has_run_last_event = events_run > 0 && scheduler_.empty();
    if (is_instant_complete && (flags_.replies_may_be_due || has_run_last_event)) break;
    const bool needs_pacing = is_free_running() && is_instant_complete && next > paced_until_;
    if (needs_pacing && !pace_to_wall_clock(next)) break;
    if (events_run == 0 || needs_pacing) record_progress();
    if (scheduler_.next_time() > deadline) {
      scheduler_.advance_to(deadline);
      break;
    }
    scheduler_.step();
  }
  return true;
}

// Keeps a free-running clock from getting ahead of wall time. Returns whether the clock may jump to `target`.
// If it may not, this advances the clock as far as wall time allows, and arranges for the loop to sleep.
bool Supervisor::pace_to_wall_clock(Time target) {
  const Time gap = target - scheduler_.now();
  WallClock::time_point wall_now = WallClock::now();
  // A very short gap is waited out by spinning, because a sleep would overshoot it many times over.
  while (gap < kMinBackoff && wall_now - last_paced_at_ < gap) wall_now = WallClock::now();
  const WallDuration elapsed = wall_now - last_paced_at_;
  last_paced_at_ = wall_now;

  if (elapsed >= std::chrono::ceil<WallDuration>(gap)) {
    // Wall time is ahead by `surplus`. A little of that is credited, so that the next few events need not
    // read the wall clock. The bound of 1 s keeps the conversion to picoseconds from overflowing.
    const Time surplus = std::min<WallDuration>(elapsed, 1s) - gap;
    paced_until_ = target + std::min<Time>(surplus, kMinBackoff);
    return true;
  }
  // A long gap is skipped if every thread is waiting, because then nothing can happen before it ends.
  if (gap > kIdleCensusPeriod && !has_external_actors_ && wall_now > last_census_at_ + kIdleCensusPeriod) {
    take_census();
    if (!needs_census_) return !server_.scan_cpu_stores();
  }
  scheduler_.advance_to(std::min<Time>(scheduler_.now() + elapsed, scheduler_.next_time()));
  back_off();
  next_receive_timeout_ = std::min(next_receive_timeout_, std::chrono::ceil<WallDuration>(gap));
  return false;
}

// Called when the hardware has nothing to do. Returns whether the run has hung: a thread or a GPU kernel is
// still waiting, and nothing else has been able to act for the whole grace period. That period restarts
// whenever something could still act.
bool Supervisor::check_for_hang() {
  if (is_free_running() && is_census_old()) take_census();
  const std::vector<Server::Waiter> waiters = server_.waiters();
  const bool may_still_act = threads_.may_act_by_itself() || threads_.awaits_input || has_external_actors_ ||
                             std::ranges::any_of(waiters, &Server::Waiter::is_polling_cq);
  if (may_still_act) last_progress_at_ = WallClock::now();

  const bool has_pollers = std::ranges::any_of(waiters, [](const Server::Waiter& waiter) {
    return waiter.is_polling && !waiter.awaits_only_hardware;
  });
  WallDuration grace{};
  if (has_pollers) {
    grace = kHangGraceWithPollers;
  } else if (has_user_programs_) {
    grace = kHangGrace;
  }
  if (WallClock::now() < last_progress_at_ + grace) return false;

  if (!waiters.empty()) return true;
  for (std::uint32_t rank = 0; rank < cluster_.rank_count(); ++rank) {
    if (!cluster_.gpu(rank).stuck_threads().empty()) return true;
  }
  return false;
}

}  // namespace verbatim::supervisor
