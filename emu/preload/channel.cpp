#include "emu/preload/channel.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <utility>

#include "emu/preload/journal.hpp"

namespace verbatim::preload {
namespace {

// Programs that clear their environment must still find the simulator, so it is read once, at load time.
struct Settings {
  std::array<char, sizeof(sockaddr_un::sun_path)> directory{};
  std::uint64_t job = 0;
  ClusterShape shape{};
};

// A program may close any descriptor, by any means, and then use its number for a file of its own.
class Socket {
 public:
  Socket() = default;
  explicit Socket(int descriptor) : descriptor_(descriptor), identity_(identity_of(descriptor)) {}

  int descriptor() const { return descriptor_; }
  bool is_open() const { return descriptor_ >= 0 && identity_of(descriptor_) == identity_; }
  void close() {
    if (is_open()) ::close(descriptor_);
    descriptor_ = -1;
  }

 private:
  static std::pair<dev_t, ino_t> identity_of(int descriptor) {
    struct stat status {};
    syscall(SYS_fstat, descriptor, &status);
    return {status.st_dev, status.st_ino};
  }

  int descriptor_ = -1;
  std::pair<dev_t, ino_t> identity_{};
};

// Above those that a program expects to get next, as a daemon does 0, 1 and 2.
constexpr int kLowestDescriptor = 32;

pthread_once_t started = PTHREAD_ONCE_INIT;
Settings settings;
pthread_key_t thread_end;
pthread_mutex_t lifeline_mutex = PTHREAD_MUTEX_INITIALIZER;
Socket lifeline;  // made once: if the program closes it, the simulator watches the process by other means
std::atomic<bool> uses_hardware = false;
thread_local constinit Socket connection;
thread_local bool in_call = false;
thread_local std::uint64_t calls = 0;
std::uint64_t shown_time = 0;

[[noreturn]] void die(const char* what) {
  std::fprintf(stderr, "verbatim: process %d %s: %s\n", getpid(), what, std::strerror(errno));
  _exit(125);
}

void close_connection(void* /*unused*/) { connection.close(); }

// A child is a new process to the simulator, and must not keep its parent's connections alive.
void after_fork() {
  connection.close();
  lifeline.close();
  uses_hardware = false;
  lifeline_mutex = PTHREAD_MUTEX_INITIALIZER;
}

std::uint64_t number_in(std::initializer_list<const char*> variables, std::uint64_t otherwise) {
  for (const char* name : variables) {
    const char* text = std::getenv(name);
    if (text == nullptr) continue;
    char* end = nullptr;
    const std::uint64_t number = std::strtoull(text, &end, 10);
    return end == text || *end != '\0' || *text == '-' ? protocol::kUnreadableNumber : number;
  }
  return otherwise;
}

void start() {
  const char* path = std::getenv(protocol::kDirectoryVariable);
  const char* job = std::getenv(protocol::kJobVariable);
  std::snprintf(settings.directory.data(), settings.directory.size(), "%s", path != nullptr ? path : "");
  settings.job = job != nullptr ? std::strtoull(job, nullptr, 10) : 0;
  const auto count = [](const char* variable) {
    return std::max<std::uint64_t>(number_in({variable}, 1), 1);
  };
  if (path != nullptr)
    settings.shape = {count(protocol::kHostsVariable), count(protocol::kGpusVariable),
                      count(protocol::kNicsVariable)};
  pthread_key_create(&thread_end, &close_connection);
  pthread_atfork(nullptr, nullptr, &after_fork);
}

__attribute__((destructor)) void on_unload() {
  if (may_park()) call(request(Call::kExit));
}

std::uint64_t launchers_rank(std::uint64_t otherwise) {
  return number_in({"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"}, otherwise);
}

// kUnknownHost if it goes by its launcher's rank, as it does when that takes the whole cluster for one
// machine.
std::uint64_t declared_host() {
  constexpr std::uint64_t kNone = protocol::kUnknownHost;
  // MPICH gives its ranks the environment of mpiexec, wherever they run.
  const std::uint64_t login =
      std::getenv("PMI_RANK") != nullptr ? number_in({protocol::kLoginHostVariable}, kNone) : kNone;
  const bool spread = number_in({"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"}, kNone) <
                      number_in({"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}, 0);
  return login != kNone ? login : number_in({protocol::kHostVariable}, spread ? 0 : kNone);
}

// A process that falls back on sockets never calls, and would leave no sign of its host.
__attribute__((constructor)) void on_load() {
  pthread_once(&started, &start);
  constexpr std::uint64_t kNone = protocol::kUnknownHost;
  if (is_launchers_daemon()) return;
  if (const std::uint64_t host = declared_host(); host != kNone) {
    journal_number(protocol::Entry::kOnHost, host);
  } else if (const std::uint64_t rank = launchers_rank(kNone); rank != kNone) {
    journal_number(protocol::Entry::kOfRank, rank);
  }
}

protocol::Request hello(pid_t thread) {
  const std::uint64_t host = declared_host();
  const std::uint64_t rank =
      host == protocol::kUnknownHost
          ? launchers_rank(0)
          : number_in({"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "LOCAL_RANK"}, 0);
  return request(Call::kHello, protocol::kVersion, thread, host, settings.job, rank);
}

void send_request(int socket, const protocol::Request& message) {
  while (send(socket, &message, sizeof message, MSG_NOSIGNAL) < 0) {
    if (errno != EINTR) die("has lost the simulator");
  }
}

Socket open_connection(pid_t thread) {
  errno = ENOENT;
  if (directory() == nullptr) die("has Verbatim's libraries but no simulator; start it with `verbatim exec`");
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  const int length =
      std::snprintf(address.sun_path, sizeof address.sun_path, "%s/%s", directory(), protocol::kSocketName);
  int socket = ::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  if (length < 0 || socket < 0) die("cannot reach the simulator");
  if (const int higher = fcntl(socket, F_DUPFD_CLOEXEC, kLowestDescriptor); higher >= 0)
    close(std::exchange(socket, higher));
  while (connect(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    if (errno != EINTR) die("cannot reach the simulator");
  }
  send_request(socket, hello(thread));
  return Socket(socket);
}

void connect_thread() {
  pthread_mutex_lock(&lifeline_mutex);
  if (lifeline.descriptor() < 0) lifeline = open_connection(0);
  pthread_mutex_unlock(&lifeline_mutex);
  connection = open_connection(gettid());
  pthread_setspecific(thread_end, &connection);
}

void receive_reply(Reply& reply, int* descriptor) {
  iovec data{&reply, sizeof reply};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{nullptr, 0, &data, 1, control.data(), control.size(), 0};
  ssize_t received = 0;
  while ((received = recvmsg(connection.descriptor(), &message, MSG_CMSG_CLOEXEC)) < 0 && errno == EINTR) {
  }
  if (received == 0) errno = ECONNRESET;
  if (received != sizeof reply) die("has lost the simulator");
  if ((message.msg_flags & MSG_CTRUNC) != 0) reply.status = EMFILE;
  const cmsghdr* rights = CMSG_FIRSTHDR(&message);
  if (rights != nullptr && descriptor != nullptr) std::memcpy(descriptor, CMSG_DATA(rights), sizeof(int));
}

}  // namespace

const char* directory() {
  pthread_once(&started, &start);
  return settings.directory[0] != '\0' ? settings.directory.data() : nullptr;
}

std::uint32_t job() {
  pthread_once(&started, &start);
  return static_cast<std::uint32_t>(settings.job);
}

const ClusterShape& cluster_shape() {
  pthread_once(&started, &start);
  return settings.shape;
}

std::optional<std::uint64_t> own_host() {
  const std::uint64_t declared = declared_host();
  const std::uint64_t host =
      declared != protocol::kUnknownHost ? declared : launchers_rank(0) / cluster_shape().gpus;
  return host < cluster_shape().hosts ? std::optional(host) : std::nullopt;
}

bool is_launchers_daemon() {
  return std::getenv(protocol::kLoginHostVariable) != nullptr &&
         launchers_rank(protocol::kUnknownHost) == protocol::kUnknownHost;
}

bool may_park() { return uses_hardware && !in_call; }
std::uint64_t calls_made() { return calls; }

}  // namespace verbatim::preload

using namespace verbatim::preload;

void verbatim_call(const verbatim::protocol::Request* request, Reply* reply, int* descriptor) {
  const int saved_errno = errno;
  // A thread that was cancelled here would leave its reply to the next call.
  int cancellation = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
  // A signal handler that calls in the middle of a call gets a connection of its own.
  const bool nested = std::exchange(in_call, true);
  const Socket interrupted = nested ? std::exchange(connection, {}) : Socket();
  if (!connection.is_open()) connect_thread();
  send_request(connection.descriptor(), *request);
  receive_reply(*reply, descriptor);
  if (nested) std::exchange(connection, interrupted).close();
  in_call = nested;
  ++calls;
  pthread_setcancelstate(cancellation, nullptr);
  errno = saved_errno;
}

void verbatim_note_hardware_use() { uses_hardware = true; }
const char* verbatim_directory() { return directory(); }
std::uint64_t* verbatim_shown_time() { return &shown_time; }

bool verbatim_spin(std::uint64_t nanoseconds) {
  return !in_call &&
         call(request(Call::kSpin, nanoseconds, std::atomic_ref(shown_time).load())).values[0] != 0;
}

// For a suite that replaces the ASAN_OPTIONS which the simulator has set.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming): the sanitizer's name
VERBATIM_EXPORT const char* __asan_default_options() { return "verify_asan_link_order=0"; }
