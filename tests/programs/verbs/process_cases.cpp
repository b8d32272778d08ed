// Test cases for things that programs do to their own process while they use a NIC: crashing, closing file
// descriptors, dropping privileges, and never finishing.
#include <fcntl.h>
#include <grp.h>
#include <sys/syscall.h>

#include <csignal>
#include <thread>

#include "tests/programs/verbs/endpoint.hpp"

namespace verbatim::test {
namespace {

constexpr int kFirstNonStandardFd = 3;
constexpr int kFdLimit = 256;

// Two connected endpoints on one device.
struct Connection {
  explicit Connection(const Device& device) : sender(device), receiver(device) {
    sender.connect(receiver.connection_info());
    receiver.connect(sender.connection_info());
  }
  void check_write() {
    receiver.memory[0] = 0;
    sender.memory[0] = 7;
    CHECK(sender.post(IBV_WR_RDMA_WRITE, sender.sge(0, 64)) == 0);
    sender.poll_success();
    CHECK(receiver.memory[0] == 7);
  }

  Endpoint sender;
  Endpoint receiver;
};

void open_device_and_raise(int signal) {
  const Device device;
  std::raise(signal);
}

// Bypasses libc, so that Verbatim's preloaded library does not see the call.
void close_directly(int descriptor) { syscall(SYS_close, descriptor); }

// Closes all file descriptors, including those of Verbatim's preloaded library, and reuses their numbers for
// a file. Verbatim must neither write to that file nor close it.
void closes_all() {
  constexpr int kReusedFdLimit = 100;
  {
    const Device device;
    CHECK(ibv_dealloc_pd(device.pd) == 0 && ibv_close_device(device.context) == 0);
  }
  for (int descriptor = kFirstNonStandardFd; descriptor < kFdLimit; ++descriptor) close_directly(descriptor);
  for (int descriptor = kFirstNonStandardFd; descriptor < kReusedFdLimit; ++descriptor)
    CHECK(open("file", O_WRONLY | O_CREAT | O_APPEND, 0600) == descriptor);
  const Device device;
  Connection(device).check_write();
  for (int descriptor = kFirstNonStandardFd; descriptor < kReusedFdLimit; ++descriptor)
    CHECK(lseek(descriptor, 0, SEEK_END) == 0);
}

void closes_all_but_its_device() {
  const Device device;
  Connection connection(device);
  for (int descriptor = kFirstNonStandardFd; descriptor < kFdLimit; ++descriptor) {
    if (descriptor != device.context->cmd_fd && descriptor != device.context->async_fd)
      close_directly(descriptor);
  }
  connection.check_write();
}

// Both old and new QPs work after the process has become the user "nobody".
void drops_privileges() {
  constexpr unsigned kNobody = 65534;
  const Device before;
  Connection connection(before);
  CHECK(setgroups(0, nullptr) == 0 && setgid(kNobody) == 0 && setuid(kNobody) == 0);
  std::thread([&] {
    connection.check_write();
    const Device after;
    Connection(after).check_write();
  }).join();
}

// The environment variable COUNT gives the number of connections.
void makes_and_destroys_qps() {
  const Device device;
  const char* count = std::getenv("COUNT");
  for (long left = std::stol(count != nullptr ? count : "1"); left > 0; --left)
    Connection(device).check_write();
}

void sends_for_ever() {
  const Device device;
  Connection connection(device);
  for (ibv_wc completion{};;) {
    CHECK(connection.receiver.post_receive(connection.receiver.sge(0, 64)) == 0);
    CHECK(connection.sender.post(IBV_WR_SEND, connection.sender.sge(0, 64)) == 0);
    while (ibv_poll_cq(connection.sender.cq, 1, &completion) == 0) {
    }
    while (ibv_poll_cq(connection.receiver.cq, 1, &completion) == 0) {
    }
  }
}

void queries_for_ever() {
  const Device device;
  const Connection connection(device);
  while (connection.sender.state() == IBV_QPS_RTS) {
  }
}

// A correct program that would poll for its completion after a long sleep.
void posts_and_sleeps() {
  const Device device;
  const Connection connection(device);
  CHECK(connection.sender.post(IBV_WR_RDMA_WRITE, connection.sender.sge(0, 64)) == 0);
  sleep(1000);
}

// Waits for a completion although nothing was posted.
void polls_for_ever() {
  const Device device;
  Connection(device).sender.poll();
}

}  // namespace
}  // namespace verbatim::test

int main(int argc, char** argv) {
  using namespace verbatim::test;
  return run_case(argc, argv,
                  {{"segfaults", [] { open_device_and_raise(SIGSEGV); }},
                   {"aborts", [] { open_device_and_raise(SIGABRT); }},
                   {"is_terminated", [] { open_device_and_raise(SIGTERM); }},
                   {"is_killed", [] { open_device_and_raise(SIGKILL); }},
                   {"writes_to_itself", [] { Connection(Device()).check_write(); }},
                   {"closes_all", closes_all},
                   {"closes_all_but_its_device", closes_all_but_its_device},
                   {"drops_privileges", drops_privileges},
                   {"makes_and_destroys_qps", makes_and_destroys_qps},
                   {"sends_for_ever", sends_for_ever},
                   {"queries_for_ever", queries_for_ever},
                   {"posts_and_sleeps", posts_and_sleeps},
                   {"polls_for_ever", polls_for_ever}});
}
