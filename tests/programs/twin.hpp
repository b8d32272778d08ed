// Lets a test program act as both ends of a connection, by forking a child that runs on another emulated
// host.
#pragma once

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <string>

#include "tests/programs/cases.hpp"

namespace verbatim::test {

// The constructor forks, and so returns in both processes. A socket connects the two.
struct Twin {
  explicit Twin(int child_host = 1) {
    std::array<int, 2> sockets{};
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets.data()) == 0);
    child = fork();
    socket = sockets.at(is_child() ? 1 : 0);
    close(sockets.at(is_child() ? 0 : 1));
    if (is_child()) setenv("VERBATIM_HOST", std::to_string(child_host).c_str(), /*replace=*/1);
  }

  bool is_child() const { return child == 0; }

  // Sends `value` to the other process, and returns that process's value. Without an argument this is a
  // barrier.
  template <class T = char>
  T exchange(T value = {}) const {
    CHECK(send(socket, &value, sizeof value, MSG_NOSIGNAL) == sizeof value);
    CHECK(recv(socket, &value, sizeof value, 0) == sizeof value);
    return value;
  }

  // The child exits here. The parent waits for the child, and checks that it succeeded.
  void join() const {
    if (is_child()) _exit(0);
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
  }

  pid_t child;  // The result of fork().
  int socket;
};

}  // namespace verbatim::test
