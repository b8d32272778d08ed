#include "rank/user_commands.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <system_error>

namespace verbatim::rank {

// Through env, so that the child of a process with threads has next to nothing to do before exec.
void Errands::start(const workloads::Errand& errand) {
  std::vector<std::string> words{"env", "--chdir=" + (errand.directory.empty() ? "." : errand.directory),
                                 "--"};
  for (const auto& [name, value] : errand.environment)
    words.push_back(std::string(name).append("=").append(value));
  // env would take a path with an equals sign for a variable.
  words.insert(words.end(), {"sh", "-c", R"(exec "$@")", "verbatim"});
  words.insert(words.end(), errand.arguments.begin(), errand.arguments.end());
  std::vector<char*> arguments(words.size() + 1);
  for (std::size_t at = 0; at < words.size(); ++at) arguments[at] = words[at].data();
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start a command");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setpgid(0, 0);
    dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    close_range(STDERR_FILENO + 1, ~0U, 0);
    execvp(arguments[0], arguments.data());
    _exit(127);
  }
  setpgid(child, child);
  groups_.push_back(child);
  statuses_.push_back(kRunning);
}

// They are not reaped, so that their groups' numbers stay theirs.
const std::vector<int>& Errands::statuses() {
  for (std::size_t at = 0; at < groups_.size(); ++at) {
    siginfo_t end{};
    if (waitid(P_PID, static_cast<id_t>(groups_[at]), &end, WEXITED | WNOHANG | WNOWAIT) == 0 &&
        end.si_pid != 0)
      statuses_[at] = end.si_code == CLD_EXITED ? W_EXITCODE(end.si_status, 0) : W_EXITCODE(0, end.si_status);
  }
  return statuses_;
}

void Errands::kill_all() {
  for (const pid_t group : groups_) kill(-group, SIGKILL);
}

}  // namespace verbatim::rank
