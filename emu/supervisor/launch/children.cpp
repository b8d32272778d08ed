#include "emu/supervisor/launch/children.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "emu/protocol/search_path.hpp"
#include "emu/sim/descriptor.hpp"
#include "emu/supervisor/census.hpp"

namespace verbatim::supervisor {
namespace {

// In the child. Returns only if it fails.
void become(const Command& command, const sigset_t& signal_mask, pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_TIMERSLACK, 50'000);  // the kernel's default, which the simulator has lowered for itself
  if (getppid() != parent) return;
  if (!command.foreground) setsid();
  sigprocmask(SIG_SETMASK, &signal_mask, nullptr);
  if (command.input != STDIN_FILENO && dup2(command.input, STDIN_FILENO) < 0) return;
  if (command.output != STDOUT_FILENO && dup2(command.output, STDOUT_FILENO) < 0) return;
  if (command.inherited >= 0 && fcntl(command.inherited, F_SETFD, 0) < 0) return;
  if (!command.directory.empty() && chdir(command.directory.c_str()) < 0) return;
  for (const auto& [name, value] : command.environment) setenv(name.c_str(), value.c_str(), 1);
  std::vector<char*> arguments(command.arguments.size() + 1);
  std::ranges::transform(command.arguments, arguments.begin(),
                         [](const std::string& text) { return const_cast<char*>(text.c_str()); });
  execvp(arguments[0], arguments.data());
}

}  // namespace

std::vector<std::filesystem::path> program_candidates(const Command& command) {
  const auto own = command.environment.find("PATH");
  std::vector<std::filesystem::path> candidates;
  protocol::search_path(command.arguments[0].c_str(),
                        own != command.environment.end() ? own->second.c_str() : std::getenv("PATH"),
                        [&](const char* path) {
                          candidates.push_back(absolute(command.directory / "." / path).lexically_normal());
                          return protocol::is_executable(candidates.back().c_str());
                        });
  return candidates;
}

Children::Children(const sigset_t& signal_mask) : signal_mask_(signal_mask) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
}

// All are stopped before any is killed, so that none sees a peer die and complains of it.
Children::~Children() {
  for (std::vector<pid_t> alive = descendants(); !alive.empty(); alive = descendants()) {
    for (const int signal : {SIGSTOP, SIGKILL})
      std::erase_if(alive, [&](pid_t pid) { return kill(pid, signal) != 0; });
    if (alive.empty() || wait(nullptr) < 0) break;
    while (waitpid(-1, nullptr, WNOHANG) > 0) {
    }
  }
  for (const Child& child : children_) {
    // Still ours only where /proc does not list children.
    if (!child.status && waitpid(child.pid, nullptr, WNOHANG) == 0 && kill(child.pid, SIGKILL) == 0)
      waitpid(child.pid, nullptr, 0);
  }
  prctl(PR_SET_CHILD_SUBREAPER, 0);
}

void Children::launch(Command command) {
  if (!reaper_ && !command.built_in) reaper_.emplace();  // a built-in rank starts no process
  std::array<int, 2> ends{};
  checked(pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  const Descriptor reader(ends[0]);
  Descriptor writer(ends[1]);
  const pid_t parent = getpid();
  const pid_t pid = checked(fork(), "start a process");
  if (pid == 0) {
    if (reaper_) reaper_->mark_this_process();
    become(command, signal_mask_, parent);
    const int error = errno;
    _exit(write(writer.get(), &error, sizeof error) > 0 ? 127 : 126);
  }
  writer = Descriptor();
  if (int error = 0; read(reader.get(), &error, sizeof error) == sizeof error) {
    waitpid(pid, nullptr, 0);
    throw LaunchError(error, "cannot run '" + command.arguments[0] + "': " + std::strerror(error));
  }
  children_.push_back({std::move(command), pid, std::nullopt});
}

bool Children::reap() {
  bool any = false;
  int status = 0;
  for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0; any = true) {
    const auto child = std::ranges::find_if(
        children_, [&](const Child& known) { return known.pid == pid && !known.status; });
    if (child == children_.end()) {
      orphans_.emplace_back(pid, status);
      continue;
    }
    child->status = status;
    if (status != 0) failures_.push_back(static_cast<std::uint32_t>(child - children_.begin()));
  }
  return any;
}

bool Children::all_exited() const {
  return std::ranges::all_of(children_, [](const Child& child) { return child.status.has_value(); });
}

std::optional<std::uint32_t> Children::first_failure() const {
  if (failures_.empty()) return std::nullopt;
  const auto killed = std::ranges::find_if(failures_, [&](std::uint32_t job) {
    const int status = children_[job].status.value_or(0);
    return WIFSIGNALED(status) && WTERMSIG(status) != SIGPIPE;
  });
  return killed != failures_.end() ? *killed : failures_.front();
}

}  // namespace verbatim::supervisor
