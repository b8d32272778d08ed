// What ordinary programs do to their own process, around their use of a NIC.
#include <fcntl.h>
#include <grp.h>
#include <sys/syscall.h>

#include <csignal>
#include <thread>

#include "tests/programs/verbs/verbs_end.hpp"

namespace verbatim::test {
namespace {

struct Connection {
  explicit Connection(const Device& device) : one(device), other(device) {
    one.connect(other.card());
    other.connect(one.card());
  }
  void write() {
    other.memory[0] = 0;
    one.memory[0] = 7;
    CHECK(one.post(IBV_WR_RDMA_WRITE, one.piece(0, 64)) == 0);
    one.succeed();
    CHECK(other.memory[0] == 7);
  }

  End one;
  End other;
};

void die_of(int signal) {
  const Device device;
  std::raise(signal);
}

// By the system call itself, which no hook sees.
void close_from(int first) {
  for (int descriptor = first; descriptor < 256; ++descriptor) syscall(SYS_close, descriptor);
}

// Files then take all the numbers, and nothing may be written to them or close them.
void closes_all() {
  {
    const Device device;
    CHECK(ibv_dealloc_pd(device.pd) == 0 && ibv_close_device(device.context) == 0);
  }
  close_from(3);
  for (int descriptor = 3; descriptor < 100; ++descriptor)
    CHECK(open("file", O_WRONLY | O_CREAT | O_APPEND, 0600) == descriptor);
  const Device device;
  Connection(device).write();
  for (int descriptor = 3; descriptor < 100; ++descriptor) CHECK(lseek(descriptor, 0, SEEK_END) == 0);
}

void closes_all_but_its_device() {
  const Device device;
  Connection connection(device);
  for (int descriptor = 3; descriptor < 256; ++descriptor) {
    if (descriptor != device.context->cmd_fd && descriptor != device.context->async_fd)
      syscall(SYS_close, descriptor);
  }
  connection.write();
}

void drops_privileges() {
  constexpr unsigned kNobody = 65534;
  const Device before;
  Connection connection(before);
  CHECK(setgroups(0, nullptr) == 0 && setgid(kNobody) == 0 && setuid(kNobody) == 0);
  std::thread([&] {
    connection.write();
    const Device after;
    Connection(after).write();
  }).join();
}

void makes_and_destroys_qps() {
  const Device device;
  const char* count = std::getenv("COUNT");
  for (long left = std::stol(count != nullptr ? count : "1"); left > 0; --left) Connection(device).write();
}

void sends_for_ever() {
  const Device device;
  Connection connection(device);
  for (ibv_wc completion{};;) {
    CHECK(connection.other.post_receive(connection.other.piece(0, 64)) == 0);
    CHECK(connection.one.post(IBV_WR_SEND, connection.one.piece(0, 64)) == 0);
    while (ibv_poll_cq(connection.one.cq, 1, &completion) == 0) {
    }
    while (ibv_poll_cq(connection.other.cq, 1, &completion) == 0) {
    }
  }
}

void queries_for_ever() {
  const Device device;
  const Connection connection(device);
  while (connection.one.state() == IBV_QPS_RTS) {
  }
}

// It will look at the completion later.
void posts_and_sleeps() {
  const Device device;
  const Connection connection(device);
  CHECK(connection.one.post(IBV_WR_RDMA_WRITE, connection.one.piece(0, 64)) == 0);
  sleep(1000);
}

void polls_for_ever() {
  const Device device;
  Connection(device).one.poll();
}

}  // namespace
}  // namespace verbatim::test

int main(int argc, char** argv) {
  using namespace verbatim::test;
  return run_case(argc, argv,
                  {{"segfaults", [] { die_of(SIGSEGV); }},
                   {"aborts", [] { die_of(SIGABRT); }},
                   {"is_terminated", [] { die_of(SIGTERM); }},
                   {"is_killed", [] { die_of(SIGKILL); }},
                   {"writes_to_itself", [] { Connection(Device()).write(); }},
                   {"closes_all", closes_all},
                   {"closes_all_but_its_device", closes_all_but_its_device},
                   {"drops_privileges", drops_privileges},
                   {"makes_and_destroys_qps", makes_and_destroys_qps},
                   {"sends_for_ever", sends_for_ever},
                   {"queries_for_ever", queries_for_ever},
                   {"posts_and_sleeps", posts_and_sleeps},
                   {"polls_for_ever", polls_for_ever}});
}
