// The Server's handling of requests: serving them, and deciding when each thread's wait is over. All times
// here are simulated, and the values of the constants are arbitrary.
//
// A poll is a call by which a thread says that it is busy-waiting: a sched_yield (kYield), or a loop over a
// CQ or a clock (kSpin). A CUDA query also counts as one once it has been served and found work unfinished.
// The reply to a poll is held until the thread may have something new to see. In a free-running run, the
// simulated clock has stopped waiting for running threads (see supervisor.hpp).
#include <algorithm>

#include "emu/supervisor/server.hpp"

namespace verbatim::supervisor {
namespace {

// A thread that yields may be waiting for another host thread, whose stores the simulator cannot see. So it
// is woken after 1 us even if nothing has happened, the next time after 2 us, and so on up to about 1 ms.
constexpr Time kMinYieldWait = 1us;
constexpr unsigned kMaxYieldWaitDoublings = 10;
// Calls take no time. But after this many in a row without a wait, each takes kTimePerCall. Otherwise a loop
// that queries a QP's state would keep the clock from ever advancing.
constexpr unsigned kMaxInstantCalls = 1000;
constexpr Time kTimePerCall = 20us;
// A free-running clock follows wall time, so a shorter wait would be over before the thread had gone to
// sleep.
constexpr Time kMinFreeRunningPollWait = 50us;
// The process reports how long it has polled. That number is untrusted, so it is bounded.
constexpr std::uint64_t kMaxPolledNs = 1s / 1ns;

bool is_poll_call(protocol::Call call) {
  return call == protocol::Call::kYield || call == protocol::Call::kSpin;
}

}  // namespace

// Returns whether only the hardware can end this thread's wait. That is known only for the main thread of a
// built-in rank, which is Verbatim's own rank program. Its other threads, such as gdaki's proxy, also wait
// for the main thread to tell them to stop.
bool Server::Connection::awaits_only_hardware() const {
  return process->identity().is_built_in && thread == pid;
}

bool Server::has_requests_other_than_polls() const {
  return std::ranges::any_of(connections_, [](const Connection& connection) {
    return connection.request && !is_poll_call(connection.request->call);
  });
}

PendingReply Server::serve_yield(const Connection& connection) const {
  if (connection.awaits_only_hardware()) return {.due_at = kNever, .is_poll = true};
  const unsigned doublings = std::min(connection.empty_poll_count, kMaxYieldWaitDoublings);
  return {.due_at = now() + kMinYieldWait * (1 << doublings), .is_poll = true};
}

// `polled_ns` is how long the thread's latest polls of a CQ would have taken on hardware. They ran in no
// simulated time, so the thread now waits that long. It then polls about as often per second as it would on
// hardware.
PendingReply Server::serve_cq_poll(const Connection& connection, std::uint64_t polled_ns) {
  if (!cluster_.scheduler().empty()) ++cq_poll_count_;
  Time wait = static_cast<std::int64_t>(std::min(polled_ns, kMaxPolledNs)) * 1ns;
  if (flags_.is_free_running) wait = std::max(wait, kMinFreeRunningPollWait);
  const Time busy_until = connection.process->busy_until();
  return {.due_at = std::max(busy_until, now() + wait),
          .is_poll = true,
          .busy_until = busy_until,
          .is_cq_poll = true};
}

PendingReply Server::serve_request(Connection& connection, const protocol::Request& request) {
  switch (request.call) {
    case protocol::Call::kYield: return serve_yield(connection);
    case protocol::Call::kSpin: return serve_cq_poll(connection, /*polled_ns=*/request.arguments[0]);
    default: return connection.process->serve(request, connection.thread);
  }
}

bool Server::serve_requests(Requests which) {
  bool served_a_non_poll = false;
  for (Connection& connection : connections_) {
    if (!connection.request) continue;
    const protocol::Request request = *connection.request;
    if (which == Requests::kPollsOnly && !is_poll_call(request.call)) continue;
    connection.request.reset();
    flags_.replies_may_be_due = true;
    PendingReply& pending = connection.pending.emplace(serve_request(connection, request));
    if (!pending.is_poll) served_a_non_poll = true;

    const bool must_wait = pending.due_at > now() || !gpu::is_reached(pending.awaited_gpu_work);
    connection.calls_since_last_wait = must_wait ? 0 : connection.calls_since_last_wait + 1;
    if (connection.calls_since_last_wait > kMaxInstantCalls) pending.due_at = now() + kTimePerCall;
  }
  return served_a_non_poll;
}

bool Server::has_changed_since_last_poll(const Connection& connection, const PendingReply& pending) const {
  if (connection.process->write_count() != connection.seen_write_count) return true;
  // In a free-running run, a thread that polls a CQ soon polls again anyway, so a doorbell need not wake it.
  if (pending.is_cq_poll && flags_.is_free_running) return false;
  return connection.process->doorbell_count() != connection.seen_doorbell_count;
}

bool Server::is_wait_over(const Connection& connection, const PendingReply& pending,
                          WakePollers pollers) const {
  if (pending.busy_until > now()) return false;
  const bool is_due = pending.due_at <= now();
  if (!pending.is_poll) return is_due && gpu::is_reached(pending.awaited_gpu_work);
  return is_due || pollers == WakePollers::kAll || has_changed_since_last_poll(connection, pending);
}

bool Server::send_due_replies(WakePollers pollers) {
  struct DueReply {
    Connection* connection;
    PendingReply pending;
  };
  flags_.replies_may_be_due = false;
  // Every decision is made before the first reply is sent, because that reply's thread starts to run at once.
  std::vector<DueReply> due_replies;
  for (Connection& connection : connections_) {
    if (!connection.pending || !is_wait_over(connection, *connection.pending, pollers)) continue;
    due_replies.push_back({.connection = &connection, .pending = std::move(*connection.pending)});
    connection.pending.reset();
    PendingReply& pending = due_replies.back().pending;
    if (pending.make_reply) pending.reply = pending.make_reply();
  }
  bool delivered_events = false;
  for (const Connection& connection : connections_) {
    if (connection.process) delivered_events |= connection.process->deliver_events();
  }
  for (auto& [connection, pending] : due_replies) {
    if (pending.request_to_retry) {
      connection->request = pending.request_to_retry;
    } else {
      send_reply(*connection, pending);
    }
  }
  return delivered_events || !due_replies.empty();
}

void Server::send_reply(Connection& connection, PendingReply& pending) {
  Process& process = *connection.process;
  if (pending.is_poll) {
    const bool has_changed = has_changed_since_last_poll(connection, pending);
    connection.seen_write_count = process.write_count();
    connection.seen_doorbell_count = process.doorbell_count();
    // A poll counts as empty, which lengthens the thread's next wait, only if it lasted until `due_at`. The
    // Supervisor also wakes pollers early, at moments that depend on wall time. Counting those would make the
    // later waits differ from run to run.
    if (has_changed) {
      connection.empty_poll_count = 0;
    } else if (pending.due_at <= now()) {
      ++connection.empty_poll_count;
    }
    if (pending.is_cq_poll) pending.reply.values[0] = has_changed ? 1 : 0;  // the result of kSpin
  }
  process.count_reply();
  pending.reply.has_printf_output = process.has_printf_output();
  write_message(connection, pending);
  // The Supervisor holds the clock briefly for an expected thread, which will probably call again at once. A
  // free-running clock does not wait for a thread that polls a CQ.
  const bool clock_ignores_thread = pending.is_cq_poll && flags_.is_free_running;
  if (!clock_ignores_thread) set_expected(connection, /*is_expected=*/true);
}

bool Server::scan_cpu_stores() {
  bool any_doorbell_rang = false;
  const Process* previous = nullptr;  // The connections of one process are adjacent.
  for (const Connection& connection : connections_) {
    if (!connection.process || connection.process.get() == previous) continue;
    previous = connection.process.get();
    any_doorbell_rang |= connection.process->scan_cpu_stores();
  }
  return any_doorbell_rang;
}

Time Server::next_wakeup() const {
  const Time current_time = now();
  Time earliest = kNever;
  for (const Connection& connection : connections_) {
    if (!connection.pending) continue;
    const PendingReply& pending = *connection.pending;
    if (!pending.is_poll && pending.due_at > current_time) earliest = std::min(earliest, pending.due_at);
    if (pending.busy_until > current_time) earliest = std::min(earliest, pending.busy_until);
  }
  return earliest;
}

Time Server::next_poll() const {
  const Time current_time = now();
  Time earliest = kNever;
  for (const Connection& connection : connections_) {
    if (connection.pending && connection.pending->is_poll && connection.pending->due_at > current_time)
      earliest = std::min(earliest, connection.pending->due_at);
  }
  return earliest;
}

std::uint64_t Server::stimulus_count(pid_t process) const {
  const std::shared_ptr<Process> found = find_process(process);
  return found ? found->stimulus_count() : 0;
}

std::vector<Server::Waiter> Server::waiters() const {
  std::vector<Waiter> result;
  for (const Connection& connection : connections_) {
    if (!connection.pending || connection.pending->is_idle_driver_thread) continue;
    const ProcessIdentity& identity = connection.process->identity();
    result.push_back({.job = identity.job,
                      .rank = identity.rank,
                      .awaits_only_hardware = connection.awaits_only_hardware(),
                      .is_polling = connection.pending->is_poll,
                      .is_polling_cq = connection.pending->is_cq_poll,
                      .awaits_gpu = !gpu::is_reached(connection.pending->awaited_gpu_work)});
  }
  return result;
}

}  // namespace verbatim::supervisor
