#include "emu/supervisor/launch/reaper.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <random>

#include "emu/supervisor/launch/installation.hpp"

namespace verbatim::supervisor {
namespace {

constexpr int kReapersLine = 3;

std::uint64_t random_mark() {
  std::random_device device;
  return std::uniform_int_distribution<std::uint64_t>(std::uint64_t{1} << 61, std::uint64_t{1} << 62)(device);
}

// It keeps nothing open that anybody might wait for, such as a pipe on standard output.
[[noreturn]] void become_reaper(const std::string& program, const std::string& mark, int line) {
  setsid();
  dup2(line, kReapersLine);
  fcntl(kReapersLine, F_SETFD, 0);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    dup2(open("/dev/null", O_RDWR | O_CLOEXEC), stream);
  closefrom(kReapersLine + 1);
  execl(program.c_str(), "reaper", mark.c_str(), std::to_string(kReapersLine).c_str(), nullptr);
  _exit(127);
}

}  // namespace

// It is a grandchild that passes to init, so that it is none of the run's processes.
Reaper::Reaper() : mark_(random_mark()) {
  if (getpid() == 1) return;  // the kernel ends a whole container with its first process
  const std::string program = Installation().reaper_program();
  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "make a socket");
  line_ = Descriptor(ends[0]);
  const Descriptor theirs(ends[1]);
  int adopts = 0;
  prctl(PR_GET_CHILD_SUBREAPER, &adopts);
  prctl(PR_SET_CHILD_SUBREAPER, 0);
  const pid_t child = checked(fork(), "start a process");
  if (child == 0) {
    if (fork() == 0) become_reaper(program, std::to_string(mark_), theirs.get());
    _exit(0);
  }
  waitpid(child, nullptr, 0);
  prctl(PR_SET_CHILD_SUBREAPER, adopts);
}

Reaper::~Reaper() {
  char byte = 0;
  if (send(line_.get(), &byte, 1, MSG_NOSIGNAL) == 1) recv(line_.get(), &byte, 1, 0);
}

void Reaper::mark_this_process() const {
  rlimit locks{};
  getrlimit(RLIMIT_LOCKS, &locks);
  locks.rlim_cur = mark_;
  setrlimit(RLIMIT_LOCKS, &locks);
}

}  // namespace verbatim::supervisor
