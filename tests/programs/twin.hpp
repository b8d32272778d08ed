// Forks a process onto another emulated host, and talks to it.
#pragma once

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <string>

#include "tests/programs/cases.hpp"

namespace verbatim::test {

struct Twin {
  explicit Twin(int host = 1) {
    std::array<int, 2> ends{};
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) == 0);
    child = fork();
    socket = ends.at(is_child() ? 1 : 0);
    close(ends.at(is_child() ? 0 : 1));
    if (is_child()) setenv("VERBATIM_HOST", std::to_string(host).c_str(), 1);
  }

  bool is_child() const { return child == 0; }
  // The other's value, once both have got here.
  template <class T = char>
  T exchange(T value = {}) const {
    CHECK(send(socket, &value, sizeof value, MSG_NOSIGNAL) == sizeof value &&
          recv(socket, &value, sizeof value, 0) == sizeof value);
    return value;
  }
  // The child ends here.
  void join() const {
    if (is_child()) _exit(0);
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
  }

  pid_t child;
  int socket;
};

}  // namespace verbatim::test
