// The Server's connections: accepting them, reading requests and writing replies.
#include "emu/supervisor/server.hpp"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <cstring>
#include <tuple>

#include "emu/supervisor/census.hpp"

namespace verbatim::supervisor {
namespace {

pollfd poll_for_input(int descriptor) { return {.fd = descriptor, .events = POLLIN, .revents = 0}; }

}  // namespace

Server::Server(const std::filesystem::path& directory, machine::Cluster& cluster, const Children& children,
               RunFlags& flags, ProcessFactory make_process)
    : cluster_(cluster),
      children_(children),
      flags_(flags),
      make_process_(std::move(make_process)),
      listener_(throw_if_failed(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                                "make a socket")) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  const std::string path = directory / protocol::kSocketName;
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  throw_if_failed(bind(listener_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
                  "bind " + path);
  chmod(path.c_str(), 0666);  // A program may switch to another user before it connects.
  throw_if_failed(listen(listener_.get(), SOMAXCONN), "listen at " + path);
}

void Server::accept_connections() {
  while (true) {
    FileDescriptor socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (socket.get() < 0 && errno != EMFILE && errno != ENFILE) return;
    throw_if_failed(socket.get(), "accept another thread; raise `ulimit -n`");
    ucred peer{};
    socklen_t size = sizeof peer;
    getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
    // Another user's process is served only if it belongs to this run.
    if (peer.uid == geteuid() || std::ranges::count(list_descendants(), peer.pid) > 0)
      connections_.push_back({.socket = std::move(socket), .pid = peer.pid});
  }
}

std::shared_ptr<Process> Server::find_process(pid_t pid) const {
  for (const Connection& connection : connections_) {
    if (connection.pid == pid && connection.process) return connection.process;
  }
  return nullptr;
}

// Attaches a connection to its Process. Returns false if the message is not a valid hello.
bool Server::handle_hello(Connection& connection, const protocol::Request& hello) {
  const auto [version, thread, claimed_host, claimed_job, claimed_rank] = hello.arguments;
  if (hello.call != protocol::Call::kHello || version != protocol::kVersion || children_.all().empty())
    return false;
  connection.thread = static_cast<pid_t>(thread);
  connection.process = find_process(connection.pid);
  if (connection.process) return true;

  const auto job = static_cast<std::uint32_t>(claimed_job < children_.all().size() ? claimed_job : 0);
  const Command& command = children_.all()[job].command;
  // A process that does not know its host sends its rank in the cluster, rather than its rank in the host.
  const std::uint32_t gpus_per_host = cluster_.host_spec().gpus;
  std::uint64_t host = claimed_host;
  if (host == protocol::kUnknownHost)
    host = claimed_rank == protocol::kUnreadableNumber ? claimed_rank : claimed_rank / gpus_per_host;
  // A host that is out of range is reported when the process first uses the hardware.
  const std::uint64_t clamped_host = std::min<std::uint64_t>(host, cluster_.host_count());
  connection.process = make_process_({
      .pid = connection.pid,
      .host = host,
      .rank = static_cast<std::uint32_t>(clamped_host * gpus_per_host + claimed_rank % gpus_per_host),
      .job = job,
      .is_built_in = command.is_built_in,
      .ptx_folders = command.ptx_folders,
  });
  return true;
}

// Returns false if the connection has ended, or if its thread has broken the protocol.
bool Server::read_message(Connection& connection) {
  protocol::Request request{};
  const ssize_t size = recv(connection.socket.get(), &request, sizeof request, 0);
  if (size != sizeof request || connection.is_in_call()) return false;
  if (!connection.process) return handle_hello(connection, request);
  connection.request = request;
  if (request.call == protocol::Call::kSpin) {
    // The request carries the latest simulated time that the process has read from its clock. The value is
    // untrusted, so it may be at most 1 s ahead of the simulator.
    const auto max_ns = static_cast<std::uint64_t>(now() / 1ns + 1s / 1ns);
    const auto latest_read_ns = static_cast<std::int64_t>(std::min(request.arguments[1], max_ns));
    connection.process->extend_busy_until(latest_read_ns * 1ns);
  }
  return true;
}

void Server::write_message(const Connection& connection, PendingReply& pending) {
  iovec data{.iov_base = &pending.reply, .iov_len = sizeof pending.reply};
  msghdr message{};
  message.msg_iov = &data;
  message.msg_iovlen = 1;
  const int descriptor = pending.descriptor.get();
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof descriptor)> control{};
  if (descriptor >= 0) {
    message.msg_control = control.data();
    message.msg_controllen = control.size();
    cmsghdr* const rights = CMSG_FIRSTHDR(&message);
    rights->cmsg_len = CMSG_LEN(sizeof descriptor);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), &descriptor, sizeof descriptor);
  }
  // A failure is ignored. If the thread has died, the next `receive` finds its connection closed.
  sendmsg(connection.socket.get(), &message, MSG_NOSIGNAL);
}

// A program may close all its file descriptors and keep running. Its Process must then stay, so the entry of
// the connection with thread 0, which each process opens for its whole life, is kept.
void Server::close_connection(std::list<Connection>::iterator connection) {
  if (connection->thread == 0 && connection->process && connection->process->is_alive()) {
    connection->socket = FileDescriptor();
  } else {
    connections_.erase(connection);
  }
}

// `polled` has one entry for each open connection, in the same order. The entry of a connection that is
// closed here gets a negative `fd`. Returns whether a new connection was among those handled.
bool Server::handle_socket_events(std::span<pollfd> polled, SocketEvent event) {
  bool has_new_connections = false;
  auto next = connections_.begin();
  for (pollfd& entry : polled) {
    if (entry.fd < 0) continue;
    while (!next->is_open()) ++next;
    const auto connection = next++;
    const bool has_hung_up = (entry.revents & (POLLHUP | POLLERR)) != 0;
    const bool has_event = event == SocketEvent::kHangUp ? has_hung_up : entry.revents != 0;
    if (!has_event) continue;
    set_expected(*connection, /*is_expected=*/false);
    if (!connection->process) has_new_connections = true;
    if (event == SocketEvent::kMessage && read_message(*connection)) continue;
    close_connection(connection);
    entry.fd = -1;
  }
  return has_new_connections;
}

// Process and thread IDs count up from the simulator's own and may wrap around. The unsigned distance from
// the simulator's ID therefore gives the order of creation.
void Server::sort_connections() {
  const pid_t self = getpid();
  const auto sort_key = [self](const Connection& connection) {
    const std::uint32_t rank = connection.process ? connection.process->identity().rank : UINT32_MAX;
    return std::tuple(rank, static_cast<unsigned>(connection.pid - self),
                      static_cast<unsigned>(connection.thread - self));
  };
  connections_.sort(
      [&](const Connection& left, const Connection& right) { return sort_key(left) < sort_key(right); });
}

bool Server::receive(std::chrono::nanoseconds timeout, std::span<const int> other_descriptors) {
  std::vector<pollfd> polled{poll_for_input(listener_.get())};
  for (const int descriptor : other_descriptors) polled.push_back(poll_for_input(descriptor));
  const std::size_t first_connection = polled.size();
  for (const Connection& connection : connections_) {
    if (connection.is_open()) polled.push_back(poll_for_input(connection.socket.get()));
  }
  const timespec duration{.tv_sec = timeout / 1s, .tv_nsec = (timeout % 1s).count()};
  const bool is_any_ready = ppoll(polled.data(), polled.size(), &duration, nullptr) > 0;

  // Ended connections are handled before messages. After an exec, the old Process must be gone before the new
  // program, which has the same ID, says hello.
  const std::size_t ended_processes = connections_.remove_if(
      [](const Connection& connection) { return !connection.is_open() && !connection.process->is_alive(); });
  if (!is_any_ready) return ended_processes > 0;
  const std::span<pollfd> polled_connections = std::span(polled).subspan(first_connection);
  bool needs_sorting = handle_socket_events(polled_connections, SocketEvent::kHangUp);
  needs_sorting |= handle_socket_events(polled_connections, SocketEvent::kMessage);
  if (needs_sorting) sort_connections();
  if (polled.front().revents != 0) accept_connections();
  return true;
}

std::set<pid_t> Server::threads_in_calls() const {
  std::set<pid_t> threads;
  for (const Connection& connection : connections_) {
    if (connection.is_in_call()) threads.insert(connection.thread);
  }
  return threads;
}

// A thread is expected to call again soon after it has had a reply. See Server::expected_thread_count.
void Server::set_expected(Connection& connection, bool is_expected) {
  if (connection.is_expected) --expected_thread_count_;
  connection.is_expected = is_expected;
  if (connection.is_expected) ++expected_thread_count_;
}

bool Server::is_expected(pid_t thread) const {
  return std::ranges::any_of(connections_, [&](const Connection& connection) {
    return connection.thread == thread && connection.is_expected;
  });
}

void Server::stop_expecting_all_but(const std::set<pid_t>& threads) {
  for (Connection& connection : connections_) {
    if (!threads.contains(connection.thread)) set_expected(connection, /*is_expected=*/false);
  }
}

}  // namespace verbatim::supervisor
