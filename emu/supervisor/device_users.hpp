// Keeps the name and the exit status of each process of the user's commands that has used a NIC or a GPU, so
// that findings can name a program that failed even if a script or a launcher hides its status.
//
// Linux tells only a parent how a process ended, so the status has three sources: the simulator's own calls
// of waitpid, other parents' calls as the journal (journal.hpp) records them, and Linux itself. /proc has the
// status until the parent has waited, and since Linux 6.15 a pidfd has it afterwards.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "emu/sim/file_descriptor.hpp"
#include "emu/supervisor/journal.hpp"
#include "emu/supervisor/process_exit.hpp"

namespace verbatim::supervisor {

struct DeviceUser {
  pid_t pid;
  std::uint32_t job;  // the launched command from which the process descends
  std::uint32_t rank;
  std::string program;
  std::optional<int> status{};  // as from waitpid; empty while the process runs, or if it is unknown
};

class DeviceUsers {
 public:
  explicit DeviceUsers(Journal& journal) : journal_(journal) {}

  void add(pid_t pid, std::uint32_t job, std::uint32_t rank);
  void record_exit(ProcessExit exit);
  // Reads the journal's new entries, and collects exit statuses from them and from the kernel.
  void update();

  const std::vector<DeviceUser>& all() const { return users_; }
  // Returns the program of the process `pid`. If `pid` is 0, it returns the programs that may still be
  // running on the rank, joined by "or", or else the last one that ran there.
  std::string program_names(std::uint32_t job, std::uint32_t rank, pid_t pid = 0) const;

 private:
  struct RunningProcess {
    std::size_t user_index;
    FileDescriptor pidfd;
  };

  void collect_statuses_from_kernel();

  Journal& journal_;
  std::vector<DeviceUser> users_;
  std::map<pid_t, RunningProcess> running_;
};

}  // namespace verbatim::supervisor
