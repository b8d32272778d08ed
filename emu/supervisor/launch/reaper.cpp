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

// The mark is a value of RLIMIT_LOCKS (see reaper.hpp). It is far above any limit that a person would set.
std::uint64_t random_mark() {
  std::random_device device;
  return std::uniform_int_distribution<std::uint64_t>(std::uint64_t{1} << 61, std::uint64_t{1} << 62)(device);
}

// The reaper keeps only its socket open. If it held the simulator's standard output, for example, a reader of
// that pipe would wait for the reaper too.
[[noreturn]] void exec_reaper(const std::string& program, const std::string& mark, int socket) {
  constexpr int kSocketNumber = STDERR_FILENO + 1;
  setsid();
  dup2(socket, kSocketNumber);
  fcntl(kSocketNumber, F_SETFD, 0);  // This clears FD_CLOEXEC.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    dup2(open("/dev/null", O_RDWR | O_CLOEXEC), stream);
  closefrom(kSocketNumber + 1);
  execl(program.c_str(), "reaper", mark.c_str(), std::to_string(kSocketNumber).c_str(), nullptr);
  _exit(127);
}

}  // namespace

Reaper::Reaper() : mark_(random_mark()) {
  // When the first process of a container dies, the kernel kills all the others, so no reaper is needed.
  if (getpid() == 1) return;
  const std::string program = Installation().reaper_program();
  std::array<int, 2> ends{};
  throw_if_failed(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "make a socket");
  socket_ = FileDescriptor(ends[0]);
  const FileDescriptor reaper_end(ends[1]);

  // The reaper must not count as one of the run's processes. So it is started as a grandchild whose parent
  // exits at once, while the simulator is not adopting orphans. Init then adopts it.
  int was_subreaper = 0;
  prctl(PR_GET_CHILD_SUBREAPER, &was_subreaper);
  prctl(PR_SET_CHILD_SUBREAPER, 0);
  const pid_t child = throw_if_failed(fork(), "start a process");
  if (child == 0) {
    if (fork() == 0) exec_reaper(program, std::to_string(mark_), reaper_end.get());
    _exit(0);
  }
  waitpid(child, nullptr, 0);
  prctl(PR_SET_CHILD_SUBREAPER, was_subreaper);
}

Reaper::~Reaper() {
  char byte = 0;
  // The reaper sends nothing back, so `recv` returns when the reaper exits.
  if (send(socket_.get(), &byte, 1, MSG_NOSIGNAL) == 1) recv(socket_.get(), &byte, 1, 0);
}

void Reaper::mark_this_process() const {
  rlimit locks{};
  getrlimit(RLIMIT_LOCKS, &locks);
  locks.rlim_cur = mark_;
  setrlimit(RLIMIT_LOCKS, &locks);
}

}  // namespace verbatim::supervisor
