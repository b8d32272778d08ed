#pragma once

#include <sys/types.h>

#include <vector>

#include "workloads/order.hpp"

namespace verbatim::rank {

// The users' commands of one rank. What they print goes to standard error, since standard output is for the
// report. Each has a process group of its own, which ends with this object.
class Errands {
 public:
  static constexpr int kRunning = -1;

  Errands() = default;
  Errands(const Errands&) = delete;
  Errands& operator=(const Errands&) = delete;
  ~Errands() { kill_all(); }

  void start(const workloads::Errand& errand);
  // As from waitpid.
  const std::vector<int>& statuses();
  void kill_all();

 private:
  std::vector<pid_t> groups_;
  std::vector<int> statuses_;
};

}  // namespace verbatim::rank
