#include "rank/user_commands.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <system_error>

namespace verbatim::rank {
namespace {

constexpr int kCommandNotFound = 127;  // the exit status that shells use

// The child of a multithreaded process may do very little between fork and exec. So `env` sets the directory
// and the variables.
std::vector<std::string> env_command_line(const workloads::UserCommand& command) {
  std::vector<std::string> words{"env", "--chdir=" + (command.directory.empty() ? "." : command.directory),
                                 "--"};
  for (const auto& [name, value] : command.environment)
    words.push_back(std::string(name).append("=").append(value));
  // A shell starts the program, because `env` would mistake a path that contains '=' for a variable.
  words.insert(words.end(), {"sh", "-c", R"(exec "$@")", "verbatim"});
  words.insert(words.end(), command.arguments.begin(), command.arguments.end());
  return words;
}

}  // namespace

void UserCommands::start(const workloads::UserCommand& command) {
  std::vector<std::string> words = env_command_line(command);
  std::vector<char*> argv(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start a command");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setpgid(0, 0);
    dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    close_range(STDERR_FILENO + 1, ~0U, /*flags=*/0);
    execvp(argv[0], argv.data());
    _exit(kCommandNotFound);
  }
  setpgid(child, child);  // both processes do this, because either may run first
  process_groups_.push_back(child);
  statuses_.push_back(workloads::kStillRunning);
}

// WNOWAIT leaves each child unreaped, so that Linux cannot reuse the id of its process group before kill_all.
const std::vector<int>& UserCommands::poll_statuses() {
  for (std::size_t i = 0; i < process_groups_.size(); ++i) {
    siginfo_t info{};
    const int result =
        waitid(P_PID, static_cast<id_t>(process_groups_[i]), &info, WEXITED | WNOHANG | WNOWAIT);
    if (result != 0 || info.si_pid == 0) continue;
    statuses_[i] = info.si_code == CLD_EXITED ? W_EXITCODE(info.si_status, 0) : W_EXITCODE(0, info.si_status);
  }
  return statuses_;
}

bool UserCommands::is_any_running() {
  return std::ranges::count(poll_statuses(), workloads::kStillRunning) > 0;
}

bool UserCommands::has_any_failed() {
  // A status of 0 is success, and kStillRunning is negative.
  return std::ranges::any_of(poll_statuses(), [](int status) { return status > 0; });
}

void UserCommands::kill_all() {
  for (const pid_t group : process_groups_) kill(-group, SIGKILL);
}

}  // namespace verbatim::rank
