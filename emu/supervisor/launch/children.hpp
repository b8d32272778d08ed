#pragma once

#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "emu/supervisor/launch/reaper.hpp"

namespace verbatim::supervisor {

struct Command {
  std::vector<std::string> arguments;
  std::map<std::string, std::string> environment{};  // on top of the simulator's own
  std::filesystem::path directory{};
  std::vector<std::filesystem::path> ptx{};
  int input = 0;       // becomes its standard input
  int inherited = -1;  // stays open under the same number
  // Built-in ranks have one thread, and never spin unseen, so the clock waits for them however long they
  // take.
  bool built_in = false;
  // It stays in the terminal's foreground group, and so gets Ctrl-C itself.
  bool foreground = false;
  int output = 1;  // becomes its standard output
};

// The paths at which its program is looked for, up to the one that is found. Never empty.
std::vector<std::filesystem::path> program_candidates(const Command& command);

class LaunchError : public std::runtime_error {
 public:
  LaunchError(int code, const std::string& message) : std::runtime_error(message), code_(code) {}
  int code() const { return code_; }

 private:
  int code_;
};

// The processes that the simulator starts. Orphans among their descendants become its children too, and all
// are killed with this object, or with this process.
class Children {
 public:
  struct Child {
    Command command;
    pid_t pid;
    std::optional<int> status;  // as from waitpid
  };

  explicit Children(const sigset_t& signal_mask);
  Children(const Children&) = delete;
  Children& operator=(const Children&) = delete;
  ~Children();

  // A child's job is its index in `all`.
  void launch(Command command);
  const std::vector<Child>& all() const { return children_; }
  // Whether any process has ended since the last call.
  bool reap();
  // The process id and status of each orphan that has ended since the last call.
  std::vector<std::pair<pid_t, int>> take_orphans() { return std::exchange(orphans_, {}); }
  bool all_exited() const;
  // The one most likely to have failed first, since the others then lose their peer.
  std::optional<std::uint32_t> first_failure() const;

 private:
  sigset_t signal_mask_;
  std::optional<Reaper> reaper_;
  std::vector<Child> children_;
  std::vector<std::pair<pid_t, int>> orphans_;
  std::vector<std::uint32_t> failures_;
};

}  // namespace verbatim::supervisor
