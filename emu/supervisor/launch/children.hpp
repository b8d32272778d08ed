// Starts the commands of a run as child processes, and collects their exit statuses. Both the Supervisor and
// runs on real hardware use it. A command's index in the order of launch is called its job number.
#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "emu/supervisor/launch/reaper.hpp"
#include "emu/supervisor/process_exit.hpp"

namespace verbatim::supervisor {

struct Command {
  std::vector<std::string> arguments;
  std::map<std::string, std::string> environment{};  // added to the simulator's own
  std::filesystem::path directory{};                 // the working directory; empty for the simulator's own
  std::vector<std::filesystem::path> ptx_folders{};  // where the virtual GPU looks for the program's PTX
  int stdin_descriptor = STDIN_FILENO;
  // If it is not negative, this file descriptor stays open in the child under the same number.
  int inherited_descriptor = -1;
  // The command is Verbatim's own rank program. That program tells the simulator whenever it waits, so the
  // simulated clock waits for it however long it runs.
  bool is_built_in = false;
  // The command stays in the terminal's foreground process group, and so receives Ctrl-C itself.
  bool is_foreground = false;
  int stdout_descriptor = STDOUT_FILENO;
};

// Returns the paths that a search of PATH tries for the command's program, up to and including the one that
// it finds. The result is never empty.
std::vector<std::filesystem::path> program_candidates(const Command& command);

// A command could not be started.
class LaunchError : public std::runtime_error {
 public:
  LaunchError(int code, const std::string& message) : std::runtime_error(message), code_(code) {}
  // Returns the errno.
  int code() const { return code_; }

 private:
  int code_;
};

// While this object exists, the simulator adopts any descendant whose parent dies. All descendants are killed
// when the object is destroyed, or when the simulator itself is killed.
class Children {
 public:
  struct Child {
    Command command;
    pid_t pid;
    std::optional<int> status{};  // as from waitpid; empty while the child runs
  };

  // Each child starts with `signal_mask`.
  explicit Children(const sigset_t& signal_mask);
  Children(const Children&) = delete;
  Children& operator=(const Children&) = delete;
  ~Children();

  // Throws LaunchError.
  void launch(Command command);
  // The children are indexed by job number.
  const std::vector<Child>& all() const { return children_; }
  // Collects exit statuses without blocking. Returns whether any process has ended since the last call.
  bool reap();
  // Returns the adopted processes that have ended since the last call.
  std::vector<ProcessExit> extract_orphan_exits() { return std::exchange(orphan_exits_, {}); }
  bool have_all_exited() const;
  // Returns the job that most likely failed first. Other jobs often fail only because they lost their peer.
  std::optional<std::uint32_t> first_failed_job() const;

 private:
  sigset_t signal_mask_;
  std::optional<Reaper> reaper_;
  std::vector<Child> children_;
  std::vector<ProcessExit> orphan_exits_;
  std::vector<std::uint32_t> failed_jobs_;  // in the order in which they were reaped
};

}  // namespace verbatim::supervisor
