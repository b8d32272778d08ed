// Sends requests to the simulator over Unix sockets. Each thread opens its own connection on its first
// request, and one more connection stands for the whole process. See emu/protocol/protocol.hpp.
#include "emu/preload/channel.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <utility>

#include "emu/preload/environment.hpp"

namespace verbatim::preload {
namespace {

// A socket to the simulator. The program may close any file descriptor and reuse its number for another file,
// so the socket remembers its inode and checks it before each use.
class Socket {
 public:
  Socket() = default;
  explicit Socket(int descriptor) : descriptor_(descriptor), file_id_(file_id_of(descriptor)) {}

  int descriptor() const { return descriptor_; }
  bool is_open() const { return descriptor_ >= 0 && file_id_of(descriptor_) == file_id_; }
  void close() {
    if (is_open()) ::close(descriptor_);
    descriptor_ = -1;
  }

 private:
  struct FileId {
    dev_t file_system;
    ino_t inode;
    bool operator==(const FileId&) const = default;
  };

  static FileId file_id_of(int descriptor) {
    struct stat status {};
    syscall(SYS_fstat, descriptor, &status);
    return {status.st_dev, status.st_ino};
  }

  int descriptor_ = -1;
  FileId file_id_{};
};

// The sockets stay above the file descriptors that a program expects to get next. A daemon, for example,
// closes 0, 1 and 2 and expects to get them back. The exact number is arbitrary.
constexpr int kMinDescriptor = 32;

pthread_key_t thread_exit_key;
// This connection carries no requests. Its closing tells the simulator that the process has ended. It is
// opened only once: if the program closes it, the simulator watches the process by other means.
Socket process_connection;
pthread_mutex_t process_connection_mutex = PTHREAD_MUTEX_INITIALIZER;
std::atomic<bool> uses_hardware = false;
std::uint64_t latest_clock_reading_ns = 0;

thread_local constinit Socket thread_connection;
thread_local bool is_in_call = false;
thread_local std::uint64_t call_count = 0;

[[noreturn]] void exit_with_error(const char* problem) {
  std::fprintf(stderr, "verbatim: process %d %s: %s\n", getpid(), problem, std::strerror(errno));
  _exit(kNoSimulatorExitStatus);
}

void close_thread_connection(void* /*unused*/) { thread_connection.close(); }

// To the simulator a child is a new process, which must not keep its parent's connections alive.
void reset_in_forked_child() {
  thread_connection.close();
  process_connection.close();
  uses_hardware = false;
  process_connection_mutex = PTHREAD_MUTEX_INITIALIZER;
}

// connect_thread calls this too, because another library's constructor may make a request before this one has
// run.
__attribute__((constructor)) void register_cleanup_handlers() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    pthread_key_create(&thread_exit_key, &close_thread_connection);
    pthread_atfork(nullptr, nullptr, &reset_in_forked_child);
  });
}

__attribute__((destructor)) void announce_exit() {
  if (can_wait_in_simulator()) call_simulator(make_request(Call::kExit));
}

protocol::Request make_hello(pid_t thread) {
  const std::uint64_t host = declared_host();
  const std::uint64_t rank = host == protocol::kUnknownHost ? launcher_rank().value_or(0) : local_rank();
  return make_request(Call::kHello, protocol::kVersion, thread, host, job_id(), rank);
}

void send_request(int socket, const protocol::Request& request) {
  while (send(socket, &request, sizeof request, MSG_NOSIGNAL) < 0) {
    if (errno != EINTR) exit_with_error("has lost the simulator");
  }
}

// `thread` is 0 for the connection that stands for the whole process.
Socket open_connection(pid_t thread) {
  if (!is_under_simulator()) {
    errno = ENOENT;
    exit_with_error("has Verbatim's libraries but no simulator; start it with `verbatim exec`");
  }
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  const int length = std::snprintf(address.sun_path, sizeof address.sun_path, "%s/%s", run_directory(),
                                   protocol::kSocketName);
  int socket = ::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  if (length < 0 || socket < 0) exit_with_error("cannot reach the simulator");
  if (const int higher = fcntl(socket, F_DUPFD_CLOEXEC, kMinDescriptor); higher >= 0) {
    close(socket);
    socket = higher;
  }
  while (connect(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    if (errno != EINTR) exit_with_error("cannot reach the simulator");
  }
  send_request(socket, make_hello(thread));
  return Socket(socket);
}

void connect_thread() {
  register_cleanup_handlers();
  pthread_mutex_lock(&process_connection_mutex);
  if (process_connection.descriptor() < 0) process_connection = open_connection(/*thread=*/0);
  pthread_mutex_unlock(&process_connection_mutex);
  thread_connection = open_connection(gettid());
  // A key's destructor runs only if the thread's value is not null.
  pthread_setspecific(thread_exit_key, &thread_connection);
}

void receive_reply(Reply& reply, int* descriptor) {
  iovec data{&reply, sizeof reply};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{};
  message.msg_iov = &data;
  message.msg_iovlen = 1;
  message.msg_control = control.data();
  message.msg_controllen = control.size();
  const ssize_t received =
      TEMP_FAILURE_RETRY(recvmsg(thread_connection.descriptor(), &message, MSG_CMSG_CLOEXEC));
  if (received == 0) errno = ECONNRESET;
  if (received != sizeof reply) exit_with_error("has lost the simulator");
  // Linux drops the file descriptor that came with the reply if the process has too many open files.
  if ((message.msg_flags & MSG_CTRUNC) != 0) reply.status = EMFILE;
  const cmsghdr* rights = CMSG_FIRSTHDR(&message);
  if (rights != nullptr && descriptor != nullptr) std::memcpy(descriptor, CMSG_DATA(rights), sizeof(int));
}

}  // namespace

bool can_wait_in_simulator() { return uses_hardware && !is_in_call; }
std::uint64_t thread_call_count() { return call_count; }

}  // namespace verbatim::preload

using namespace verbatim::preload;

void verbatim_call(const verbatim::protocol::Request* request, Reply* reply, int* descriptor) {
  const int saved_errno = errno;
  // If the thread were cancelled here, its next call would receive this call's reply.
  int cancel_state = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);

  // A signal handler that makes a call in the middle of another gets a temporary connection of its own.
  const bool is_nested = std::exchange(is_in_call, true);
  Socket interrupted_connection;
  if (is_nested) std::swap(interrupted_connection, thread_connection);

  if (!thread_connection.is_open()) connect_thread();
  send_request(thread_connection.descriptor(), *request);
  receive_reply(*reply, descriptor);

  if (is_nested) {
    Socket temporary_connection = std::exchange(thread_connection, interrupted_connection);
    temporary_connection.close();
  }
  is_in_call = is_nested;
  ++call_count;
  pthread_setcancelstate(cancel_state, nullptr);
  errno = saved_errno;
}

void verbatim_note_hardware_use() { uses_hardware = true; }
const char* verbatim_directory() { return run_directory(); }
std::uint64_t* verbatim_latest_clock_reading() { return &latest_clock_reading_ns; }

bool verbatim_spin(std::uint64_t nanoseconds) {
  if (is_in_call) return false;
  const Reply reply =
      call_simulator(make_request(Call::kSpin, nanoseconds, std::atomic_ref(latest_clock_reading_ns).load()));
  return reply.values[0] != 0;
}

// AddressSanitizer refuses to run behind a preloaded library unless this option is set. The simulator sets it
// in ASAN_OPTIONS, but a test suite may replace that variable.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming): the sanitizer's name
VERBATIM_EXPORT const char* __asan_default_options() { return "verify_asan_link_order=0"; }
