// The simulator's end of the socket: one connection for each thread that has called, and what each waits for.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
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
  Server(Environment& environment, const Children& children);

  // Waits up to `patience` for a message, or for one of `also` to be readable. Returns whether anything came.
  bool collect(std::chrono::nanoseconds patience, std::span<const int> also);
  // Threads that are inside a call, and so cannot run.
  std::set<pid_t> waiting() const;
  // How many threads have had their reply, and have not yet called again.
  std::size_t expected_calls() const { return expected_; }
  bool expects(pid_t thread) const;
  void expect_only(const std::set<pid_t>& threads);

  // 0 for a process that has never called.
  std::uint64_t stimuli(pid_t process) const;
  // How often threads have been found polling a CQ while the hardware had work.
  std::uint64_t spins() const { return spins_; }
  // From now on the clock need not wait for such a thread.
  void loosen() { environment_.loose = true; }

  // Other than yields.
  bool has_requests() const;
  // In order of rank, process and thread, never of arrival. Returns whether any was more than a yield.
  bool serve(bool only_yields = false);
  // Replies to the threads whose wait is over, and delivers events. Returns whether that may have woken
  // anybody.
  bool release(bool all_yielders = false);
  // Passes on native stores. Returns whether a doorbell had rung.
  bool take_stores();

  // When the first sleeper must wake.
  Time next_deadline() const { return earliest(false); }
  // When the first yielder should have another look, if the clock gets that far.
  Time next_look() const { return earliest(true); }

  struct Waiter {
    std::uint32_t job;
    std::uint32_t rank;
    bool only_hardware;  // can end its wait
    bool yields;
    bool spins;
    bool awaits_gpu;
  };
  std::vector<Waiter> waiters() const;

 private:
  struct Connection {
    Descriptor socket;  // none, if the process has closed its lasting connection and lives on
    pid_t pid = 0;
    pid_t thread = 0;
    std::shared_ptr<Process> process{};
    std::optional<protocol::Request> request{};
    std::optional<Answer> answer{};
    bool expected = false;
    std::uint64_t news_seen = 0;
    std::uint64_t rings_seen = 0;
    unsigned fruitless_yields = 0;
    unsigned calls_without_waiting = 0;
  };

  void accept_connections();
  void end(std::list<Connection>::iterator connection);
  bool read_message(Connection& connection);
  bool greet(Connection& connection, const protocol::Request& hello);
  static bool polls_only_hardware(const Connection& connection);
  Answer yield(const Connection& connection) const;
  Answer spin(const Connection& connection, std::uint64_t polled_ns);
  bool has_news(const Connection& connection, const Answer& answer) const;
  bool may_go_on(const Connection& connection, bool all_yielders) const;
  void reply(Connection& connection, Answer& answer);
  Time earliest(bool yields) const;

  Environment& environment_;
  const Children& children_;
  Descriptor listener_;
  std::list<Connection> connections_;  // in the order of service
  std::size_t expected_ = 0;
  std::uint64_t spins_ = 0;
};

}  // namespace verbatim::supervisor
