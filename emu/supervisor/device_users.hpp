// The processes of a run's commands that have used a NIC or a GPU: what they are called, and how they ended.
//
// Only a parent is told how a process ends. So the status comes from the simulator's own waits, from the
// journal of the processes' waits, or from the kernel: /proc has it until the wait, and since Linux 6.15 a
// pidfd has it after.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "emu/sim/descriptor.hpp"

namespace verbatim::supervisor {

struct DeviceUser {
  pid_t pid;
  std::uint32_t job;
  std::uint32_t rank;
  std::string program;
  std::optional<int> status{};  // as from waitpid
};

class DeviceUsers {
 public:
  void add(pid_t pid, std::uint32_t job, std::uint32_t rank);
  void note_end(pid_t pid, int status);
  void ask_kernel();

  const std::vector<DeviceUser>& all() const { return users_; }
  // That of `pid`. Without one, those that may still run on the rank, or else the last that did.
  std::string programs(std::uint32_t job, std::uint32_t rank, pid_t pid = 0) const;

 private:
  struct Running {
    std::size_t index;
    Descriptor handle;  // a pidfd
  };

  std::vector<DeviceUser> users_;
  std::map<pid_t, Running> running_;
};

}  // namespace verbatim::supervisor
