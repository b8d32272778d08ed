// On hardware, each rank process also starts its part of the workloads that are the user's own commands.
#pragma once

#include <sys/types.h>

#include <vector>

#include "workloads/rank_protocol.hpp"

namespace verbatim::rank {

// The running commands of one rank. Each has its own process group, which is killed when this object is
// destroyed. Their standard output goes to standard error, because the rank's standard output carries the
// reports.
class UserCommands {
 public:
  UserCommands() = default;
  UserCommands(const UserCommands&) = delete;
  UserCommands& operator=(const UserCommands&) = delete;
  ~UserCommands() { kill_all(); }

  void start(const workloads::UserCommand& command);
  // For each command: a waitpid status, or workloads::kStillRunning.
  const std::vector<int>& poll_statuses();
  bool is_any_running();
  bool has_any_failed();
  void kill_all();

 private:
  std::vector<pid_t> process_groups_;
  std::vector<int> statuses_;
};

}  // namespace verbatim::rank
