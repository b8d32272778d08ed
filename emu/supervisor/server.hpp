// The simulator's end of the Unix socket on which processes make their calls. Each thread that calls has its
// own connection, and blocks on it until the reply. The Server receives requests, has each Process serve
// them, and holds each reply until the thread's wait is over. The Supervisor decides when each of those steps
// runs.
#pragma once

#include <poll.h>
#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "emu/supervisor/launch/children.hpp"
#include "emu/supervisor/process.hpp"

namespace verbatim::supervisor {

class Server {
 public:
  using ProcessFactory = std::function<std::shared_ptr<Process>(ProcessIdentity)>;

  // A poll is a call by which a thread says that it is busy-waiting: a sched_yield, or a loop over a CQ or a
  // clock. A poller is a thread that waits for the reply to a poll.
  enum class Requests : std::uint8_t { kAll, kPollsOnly };
  enum class WakePollers : std::uint8_t { kOnlyIfDue, kAll };

  // A thread that is waiting for its reply.
  struct Waiter {
    std::uint32_t job;
    std::uint32_t rank;
    bool awaits_only_hardware;  // no other thread can end its wait
    bool is_polling;
    bool is_polling_cq;
    bool awaits_gpu;
  };

  // Listens on a socket in `directory`. `make_process` is called for each new process that connects.
  Server(const std::filesystem::path& directory, machine::Cluster& cluster, const Children& children,
         RunFlags& flags, ProcessFactory make_process);

  // server.cpp defines the functions for connections and messages.

  // Waits up to `timeout` for a message, or for one of `other_descriptors` to become readable. Returns
  // whether anything happened. Requests are only stored here; `serve_requests` acts on them.
  bool receive(std::chrono::nanoseconds timeout, std::span<const int> other_descriptors);
  // Returns the threads that are blocked in a call, and so cannot run.
  std::set<pid_t> threads_in_calls() const;
  // A thread is expected from when it gets a reply until it calls again. The Supervisor waits briefly for
  // expected threads, because that is cheaper than reading every thread's state from /proc (census.hpp).
  std::size_t expected_thread_count() const { return expected_thread_count_; }
  bool is_expected(pid_t thread) const;
  void stop_expecting_all_but(const std::set<pid_t>& threads);

  // server_replies.cpp defines the functions that serve requests and decide when a wait is over.

  bool has_requests_other_than_polls() const;
  // Serves the stored requests in order of rank, process and thread, so that their order of arrival has no
  // effect. Returns whether any of them was not a poll.
  bool serve_requests(Requests which = Requests::kAll);
  // Replies to the threads whose wait is over, and delivers events. Returns whether a thread may have woken.
  bool send_due_replies(WakePollers pollers = WakePollers::kOnlyIfDue);
  // Calls Process::scan_cpu_stores for each process. Returns whether any doorbell had rung.
  bool scan_cpu_stores();

  // Returns the next time at which a thread must wake, or kNever. The clock must advance to reach it.
  Time next_wakeup() const;
  // Returns the next time at which a poller is due to wake, or kNever. The clock does not advance merely to
  // reach it.
  Time next_poll() const;
  // Returns Process::stimulus_count, or 0 for a process that has never called.
  std::uint64_t stimulus_count(pid_t process) const;
  // Returns how often a thread has been found polling a CQ while the hardware had work to do.
  std::uint64_t cq_poll_count() const { return cq_poll_count_; }
  std::vector<Waiter> waiters() const;

 private:
  struct Connection {
    // The socket is closed while the entry remains, if a process closes all its file descriptors and
    // keeps running.
    FileDescriptor socket;
    pid_t pid = 0;
    pid_t thread = 0;  // 0 for the connection that each process keeps open for as long as it lives
    std::shared_ptr<Process> process{};  // null until the hello message
    // A thread in a call has a request until that is served, and a pending reply from then on.
    std::optional<protocol::Request> request{};
    std::optional<PendingReply> pending{};
    bool is_expected = false;
    // Process::write_count and Process::doorbell_count when this thread's last poll returned.
    std::uint64_t seen_write_count = 0;
    std::uint64_t seen_doorbell_count = 0;
    unsigned empty_poll_count = 0;  // consecutive polls during which nothing happened
    unsigned calls_since_last_wait = 0;

    bool is_open() const { return socket.get() >= 0; }
    bool is_in_call() const { return request || pending; }
    bool awaits_only_hardware() const;
  };
  enum class SocketEvent : std::uint8_t { kHangUp, kMessage };

  Time now() const { return cluster_.scheduler().now(); }
  void accept_connections();
  bool handle_socket_events(std::span<pollfd> polled, SocketEvent event);
  void close_connection(std::list<Connection>::iterator connection);
  void sort_connections();
  bool read_message(Connection& connection);
  bool handle_hello(Connection& connection, const protocol::Request& hello);
  std::shared_ptr<Process> find_process(pid_t pid) const;
  void set_expected(Connection& connection, bool is_expected);
  static void write_message(const Connection& connection, PendingReply& pending);

  PendingReply serve_request(Connection& connection, const protocol::Request& request);
  PendingReply serve_yield(const Connection& connection) const;
  PendingReply serve_cq_poll(const Connection& connection, std::uint64_t polled_ns);
  bool has_changed_since_last_poll(const Connection& connection, const PendingReply& pending) const;
  bool is_wait_over(const Connection& connection, const PendingReply& pending, WakePollers pollers) const;
  void send_reply(Connection& connection, PendingReply& pending);

  machine::Cluster& cluster_;
  const Children& children_;
  RunFlags& flags_;
  ProcessFactory make_process_;
  FileDescriptor listener_;
  std::list<Connection> connections_;  // in the order in which their requests are served
  std::size_t expected_thread_count_ = 0;
  std::uint64_t cq_poll_count_ = 0;
};

}  // namespace verbatim::supervisor
