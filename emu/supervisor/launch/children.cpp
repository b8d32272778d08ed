#include "emu/supervisor/launch/children.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "emu/protocol/search_path.hpp"
#include "emu/sim/file_descriptor.hpp"
#include "emu/supervisor/census.hpp"

namespace verbatim::supervisor {
namespace {

// Runs in the child after fork. Returns only on failure, with errno set.
void exec_command(const Command& command, const sigset_t& signal_mask, pid_t parent) {
  // The simulator has lowered its own timer slack, and the child would inherit that.
  constexpr unsigned long kDefaultTimerSlackNs = 50'000;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_TIMERSLACK, kDefaultTimerSlackNs);
  if (getppid() != parent) return;  // The parent died before PR_SET_PDEATHSIG took effect.
  if (!command.is_foreground) setsid();
  sigprocmask(SIG_SETMASK, &signal_mask, nullptr);
  if (command.stdin_descriptor != STDIN_FILENO && dup2(command.stdin_descriptor, STDIN_FILENO) < 0) return;
  if (command.stdout_descriptor != STDOUT_FILENO && dup2(command.stdout_descriptor, STDOUT_FILENO) < 0)
    return;
  // This clears FD_CLOEXEC.
  if (command.inherited_descriptor >= 0 && fcntl(command.inherited_descriptor, F_SETFD, 0) < 0) return;
  if (!command.directory.empty() && chdir(command.directory.c_str()) < 0) return;
  for (const auto& [name, value] : command.environment) setenv(name.c_str(), value.c_str(), /*replace=*/1);
  std::vector<char*> arguments;
  arguments.reserve(command.arguments.size() + 1);
  for (const std::string& argument : command.arguments)
    arguments.push_back(const_cast<char*>(argument.c_str()));
  arguments.push_back(nullptr);
  execvp(arguments[0], arguments.data());
}

// Repeats until none is left, because a descendant may fork in the meantime.
void kill_all_descendants() {
  while (true) {
    std::vector<pid_t> processes = list_descendants();
    // All are stopped before any is killed, so that none sees its peer die and prints an error.
    for (const int signal : {SIGSTOP, SIGKILL})
      std::erase_if(processes, [&](pid_t pid) { return kill(pid, signal) != 0; });
    if (processes.empty() || wait(nullptr) < 0) return;
    while (waitpid(-1, nullptr, WNOHANG) > 0) {
    }
  }
}

}  // namespace

std::vector<std::filesystem::path> program_candidates(const Command& command) {
  const auto own_path = command.environment.find("PATH");
  const char* const folders =
      own_path != command.environment.end() ? own_path->second.c_str() : std::getenv("PATH");
  std::vector<std::filesystem::path> candidates;
  protocol::search_path(command.arguments[0].c_str(), folders, [&](const char* path) {
    candidates.push_back(absolute(command.directory / "." / path).lexically_normal());
    return protocol::is_executable(candidates.back().c_str());
  });
  return candidates;
}

Children::Children(const sigset_t& signal_mask) : signal_mask_(signal_mask) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
}

Children::~Children() {
  kill_all_descendants();
  // On a kernel whose /proc does not list children, that found nothing. The direct children are still known.
  for (const Child& child : children_) {
    const bool is_running = !child.status && waitpid(child.pid, nullptr, WNOHANG) == 0;
    if (is_running && kill(child.pid, SIGKILL) == 0) waitpid(child.pid, nullptr, 0);
  }
  prctl(PR_SET_CHILD_SUBREAPER, 0);
}

void Children::launch(Command command) {
  // The reaper (reaper.hpp) kills all descendants if the simulator is killed. Verbatim's own rank program
  // starts no processes, so PR_SET_PDEATHSIG is enough for it.
  if (!reaper_ && !command.is_built_in) reaper_.emplace();

  // If exec fails, the child writes its errno to this pipe. If exec succeeds, the pipe closes with no data.
  std::array<int, 2> ends{};
  throw_if_failed(pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  const FileDescriptor error_reader(ends[0]);
  FileDescriptor error_writer(ends[1]);
  const pid_t parent = getpid();
  const pid_t pid = throw_if_failed(fork(), "start a process");
  if (pid == 0) {
    if (reaper_) reaper_->mark_this_process();
    exec_command(command, signal_mask_, parent);
    const int error = errno;
    const bool is_reported = write(error_writer.get(), &error, sizeof error) > 0;
    _exit(is_reported ? 127 : 126);  // A shell uses the same two statuses for a command that it cannot run.
  }
  error_writer = FileDescriptor();
  int error = 0;
  if (read(error_reader.get(), &error, sizeof error) == sizeof error) {
    waitpid(pid, nullptr, 0);
    throw LaunchError(error, "cannot run '" + command.arguments[0] + "': " + std::strerror(error));
  }
  children_.push_back({.command = std::move(command), .pid = pid});
}

bool Children::reap() {
  bool has_any_ended = false;
  while (true) {
    int status = 0;
    const pid_t pid = waitpid(-1, &status, WNOHANG);
    if (pid <= 0) return has_any_ended;
    has_any_ended = true;
    const auto child =
        std::ranges::find_if(children_, [&](const Child& each) { return each.pid == pid && !each.status; });
    if (child == children_.end()) {
      orphan_exits_.push_back({.pid = pid, .status = status});
      continue;
    }
    child->status = status;
    if (status != 0) failed_jobs_.push_back(static_cast<std::uint32_t>(child - children_.begin()));
  }
}

bool Children::have_all_exited() const {
  return std::ranges::all_of(children_, [](const Child& child) { return child.status.has_value(); });
}

// A death by a signal is more likely a cause than a consequence, unless the signal is SIGPIPE.
std::optional<std::uint32_t> Children::first_failed_job() const {
  if (failed_jobs_.empty()) return std::nullopt;
  for (const std::uint32_t job : failed_jobs_) {
    const int status = children_[job].status.value_or(0);
    if (WIFSIGNALED(status) && WTERMSIG(status) != SIGPIPE) return job;
  }
  return failed_jobs_.front();
}

}  // namespace verbatim::supervisor
