#include "emu/supervisor/server.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <cstring>
#include <tuple>

#include "emu/supervisor/census.hpp"

namespace verbatim::supervisor {
namespace {

using protocol::Call;

// A thread that yields may be waiting for another host thread, whose stores are invisible. So it looks again
// after a microsecond, then two, and so on up to about a millisecond.
constexpr unsigned kLongestBackoff = 10;
// Calls take no time, except in a long row: a loop that polls a QP's state must let the clock move.
constexpr unsigned kFreeCalls = 1000;
constexpr Time kCallTime = 20us;
// Once the clock follows the wall, a shorter wait would be over before the thread had gone to sleep.
constexpr Time kShortestLooseSpin = 50us;

bool only_polls(Call call) { return call == Call::kYield || call == Call::kSpin; }

}  // namespace

Server::Server(Environment& environment, const Children& children)
    : environment_(environment),
      children_(children),
      listener_(checked(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "make a socket")) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  const std::string path = environment.directory / protocol::kSocketName;
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  checked(bind(listener_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), "bind " + path);
  chmod(path.c_str(), 0666);  // for a program that becomes another user
  checked(listen(listener_.get(), SOMAXCONN), "listen at " + path);
}

void Server::accept_connections() {
  while (true) {
    Descriptor socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (socket.get() < 0 && errno != EMFILE && errno != ENFILE) return;
    checked(socket.get(), "accept another thread; raise `ulimit -n`");
    ucred peer{};
    socklen_t size = sizeof peer;
    getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
    if (peer.uid == geteuid() || std::ranges::count(descendants(), peer.pid) > 0)
      connections_.push_back({std::move(socket), peer.pid});
  }
}

bool Server::greet(Connection& connection, const protocol::Request& hello) {
  const auto [version, thread, claimed_host, claimed_job, claimed_rank] = hello.arguments;
  if (hello.call != Call::kHello || version != protocol::kVersion || children_.all().empty()) return false;
  connection.thread = static_cast<pid_t>(thread);
  const auto sibling = std::ranges::find_if(
      connections_, [&](const Connection& other) { return other.pid == connection.pid && other.process; });
  if (sibling != connections_.end()) {
    connection.process = sibling->process;
    return true;
  }
  const auto job = static_cast<std::uint32_t>(claimed_job < children_.all().size() ? claimed_job : 0);
  const Command& command = children_.all()[job].command;
  const std::uint32_t gpus = environment_.cluster.host().gpus;
  std::uint64_t host = claimed_host;
  if (host == protocol::kUnknownHost)
    host = claimed_rank == protocol::kUnreadableNumber ? claimed_rank : claimed_rank / gpus;
  const auto rank = static_cast<std::uint32_t>(
      std::min<std::uint64_t>(host, environment_.cluster.hosts()) * gpus + claimed_rank % gpus);
  connection.process = std::make_shared<Process>(
      environment_, Identity{connection.pid, host, rank, job, command.built_in, command.ptx});
  return true;
}

// False if the connection has ended, or has broken the protocol.
bool Server::read_message(Connection& connection) {
  protocol::Request request{};
  const ssize_t size = recv(connection.socket.get(), &request, sizeof request, 0);
  if (size != sizeof request || connection.request || connection.answer) return false;
  if (!connection.process) return greet(connection, request);
  connection.request = request;
  if (request.call == Call::kSpin) {
    const auto now = static_cast<std::uint64_t>(environment_.cluster.scheduler().now() / 1ns);
    connection.process->note_shown(
        static_cast<std::int64_t>(std::min<std::uint64_t>(request.arguments[1], now + 1s / 1ns)) * 1ns);
  }
  return true;
}

// A program may close all its descriptors and go on.
void Server::end(std::list<Connection>::iterator connection) {
  if (connection->thread == 0 && connection->process && connection->process->is_alive()) {
    connection->socket = Descriptor();
  } else {
    connections_.erase(connection);
  }
}

bool Server::collect(std::chrono::nanoseconds patience, std::span<const int> also) {
  std::vector<pollfd> watched{{listener_.get(), POLLIN, 0}};
  for (const int descriptor : also) watched.push_back({descriptor, POLLIN, 0});
  for (const Connection& connection : connections_) {
    if (connection.socket.get() >= 0) watched.push_back({connection.socket.get(), POLLIN, 0});
  }
  const timespec timeout{patience / 1s, (patience % 1s).count()};
  const bool any = ppoll(watched.data(), watched.size(), &timeout, nullptr) > 0;

  // Ends first: after an exec, the old process must be gone before the new one, with the same pid, says
  // hello.
  const std::size_t gone = connections_.remove_if(
      [](const Connection& each) { return each.socket.get() < 0 && !each.process->is_alive(); });
  if (!any) return gone > 0;
  bool greeted = false;
  for (const bool ending : {true, false}) {
    auto connection = connections_.begin();
    for (pollfd& entry : std::span(watched).subspan(1 + also.size())) {
      if (entry.fd < 0) continue;
      while (connection->socket.get() < 0) ++connection;
      const auto current = connection++;
      if (ending ? (entry.revents & (POLLHUP | POLLERR)) == 0 : entry.revents == 0) continue;
      expected_ -= static_cast<std::size_t>(std::exchange(current->expected, false));
      greeted = greeted || !current->process;
      if (!ending && read_message(*current)) continue;
      end(current);
      entry.fd = -1;
    }
  }
  if (greeted) {
    // Process and thread ids count up from the simulator's own, so they give the order of creation.
    const auto order = [self = getpid()](const Connection& connection) {
      return std::tuple(connection.process ? connection.process->identity().rank : UINT32_MAX,
                        static_cast<unsigned>(connection.pid - self),
                        static_cast<unsigned>(connection.thread - self));
    };
    connections_.sort([&](const Connection& a, const Connection& b) { return order(a) < order(b); });
  }
  if (watched[0].revents != 0) accept_connections();
  return true;
}

std::set<pid_t> Server::waiting() const {
  std::set<pid_t> threads;
  for (const Connection& connection : connections_) {
    if (connection.request || connection.answer) threads.insert(connection.thread);
  }
  return threads;
}

bool Server::expects(pid_t thread) const {
  return std::ranges::any_of(connections_,
                             [&](const Connection& each) { return each.thread == thread && each.expected; });
}

void Server::expect_only(const std::set<pid_t>& threads) {
  for (Connection& connection : connections_) {
    if (!threads.contains(connection.thread))
      expected_ -= static_cast<std::size_t>(std::exchange(connection.expected, false));
  }
}

bool Server::has_requests() const {
  return std::ranges::any_of(connections_, [](const Connection& connection) {
    return connection.request && !only_polls(connection.request->call);
  });
}

// The other threads of a built-in rank, such as gdaki's proxy, also wait to be told to end.
bool Server::polls_only_hardware(const Connection& connection) {
  return connection.process->identity().built_in && connection.thread == connection.pid;
}

Answer Server::yield(const Connection& connection) const {
  if (polls_only_hardware(connection)) return {.not_before = kNever, .polls = true};
  const unsigned backoff = std::min(connection.fruitless_yields, kLongestBackoff);
  return {.not_before = environment_.cluster.scheduler().now() + 1us * (1 << backoff), .polls = true};
}

// The polls that it has made stand for as many more, so its clock runs about as fast as a real one would.
Answer Server::spin(const Connection& connection, std::uint64_t polled_ns) {
  const sim::Scheduler& scheduler = environment_.cluster.scheduler();
  spins_ += static_cast<std::uint64_t>(!scheduler.empty());
  const Time polled = static_cast<std::int64_t>(std::min<std::uint64_t>(polled_ns, 1s / 1ns)) * 1ns;
  const Time busy_until = connection.process->busy_until();
  return {
      .not_before = std::max(
          busy_until, scheduler.now() + (environment_.loose ? std::max(polled, kShortestLooseSpin) : polled)),
      .polls = true,
      .busy_until = busy_until,
      .spins = true};
}

std::uint64_t Server::stimuli(pid_t process) const {
  const auto found = std::ranges::find_if(
      connections_, [&](const Connection& each) { return each.pid == process && each.process; });
  return found != connections_.end() ? found->process->stimuli() : 0;
}

bool Server::serve(bool only_yields) {
  bool acted = false;
  for (Connection& connection : connections_) {
    if (!connection.request || (only_yields && !only_polls(connection.request->call))) continue;
    const protocol::Request request = *connection.request;
    connection.request.reset();
    environment_.attention = true;  // the reply may be due within this instant
    Answer& answer = connection.answer.emplace();
    if (only_polls(request.call)) {
      answer = request.call == Call::kYield ? yield(connection) : spin(connection, request.arguments[0]);
    } else {
      answer = connection.process->serve(request, connection.thread);
    }
    acted = acted || !answer.polls;
    const Time now = environment_.cluster.scheduler().now();
    const bool waits = answer.not_before > now || !gpu::reached(answer.awaited);
    connection.calls_without_waiting = waits ? 0 : connection.calls_without_waiting + 1;
    if (connection.calls_without_waiting > kFreeCalls) answer.not_before = now + kCallTime;
  }
  return acted;
}

// In a loose run a thread that polls a CQ soon looks again anyway, and a doorbell is not worth waking it.
bool Server::has_news(const Connection& connection, const Answer& answer) const {
  return connection.process->news() != connection.news_seen ||
         (connection.process->rings() != connection.rings_seen && !(answer.spins && environment_.loose));
}

bool Server::may_go_on(const Connection& connection, bool all_yielders) const {
  if (!connection.answer) return false;
  const bool due = connection.answer->not_before <= environment_.cluster.scheduler().now();
  if (connection.answer->busy_until > environment_.cluster.scheduler().now()) return false;
  if (connection.answer->polls) return due || all_yielders || has_news(connection, *connection.answer);
  return due && gpu::reached(connection.answer->awaited);
}

bool Server::release(bool all_yielders) {
  environment_.attention = false;
  // All is decided before the first reply, because that thread starts to run at once.
  std::vector<std::pair<Connection*, Answer>> released;
  for (Connection& connection : connections_) {
    if (!connection.answer || !may_go_on(connection, all_yielders)) continue;
    Answer& answer = released.emplace_back(&connection, std::move(*connection.answer)).second;
    connection.answer.reset();
    if (answer.finish) answer.reply = answer.finish();
  }
  bool delivered = false;
  for (const Connection& connection : connections_)
    delivered = (connection.process && connection.process->deliver_events()) || delivered;
  for (auto& [connection, answer] : released) {
    connection->request = answer.again;
    if (!answer.again) reply(*connection, answer);
  }
  return delivered || !released.empty();
}

void Server::reply(Connection& connection, Answer& answer) {
  if (answer.polls) {
    const bool news = has_news(connection, answer);
    connection.news_seen = connection.process->news();
    connection.rings_seen = connection.process->rings();
    // An extra look, which wall time may have caused, must not change when the next one comes.
    const bool due = answer.not_before <= environment_.cluster.scheduler().now();
    connection.fruitless_yields = news ? 0 : connection.fruitless_yields + (due ? 1 : 0);
    if (answer.spins) answer.reply.values[0] = news ? 1 : 0;
  }
  connection.process->note_reply();
  answer.reply.has_output = connection.process->has_output();
  iovec data{&answer.reply, sizeof answer.reply};
  msghdr message{nullptr, 0, &data, 1, nullptr, 0, 0};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  if (const int descriptor = answer.descriptor.get(); descriptor >= 0) {
    message.msg_control = control.data();
    message.msg_controllen = control.size();
    cmsghdr* const rights = CMSG_FIRSTHDR(&message);
    *rights = {CMSG_LEN(sizeof descriptor), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(rights), &descriptor, sizeof descriptor);
  }
  // If the thread has died, its connection says so next.
  sendmsg(connection.socket.get(), &message, MSG_NOSIGNAL);
  if (!answer.spins || !environment_.loose)
    expected_ += static_cast<std::size_t>(!std::exchange(connection.expected, true));
}

bool Server::take_stores() {
  bool rung = false;
  const Process* previous = nullptr;
  for (const Connection& connection : connections_) {
    if (!connection.process || connection.process.get() == previous) continue;
    previous = connection.process.get();
    rung = connection.process->take_stores() || rung;
  }
  return rung;
}

Time Server::earliest(bool yields) const {
  Time time = kNever;
  const Time now = environment_.cluster.scheduler().now();
  for (const Connection& connection : connections_) {
    if (connection.answer && connection.answer->polls == yields && connection.answer->not_before > now) {
      time = std::min(time, connection.answer->not_before);
    }
    if (connection.answer && !yields && connection.answer->busy_until > now)
      time = std::min(time, connection.answer->busy_until);
  }
  return time;
}

std::vector<Server::Waiter> Server::waiters() const {
  std::vector<Waiter> result;
  for (const Connection& connection : connections_) {
    if (!connection.answer || connection.answer->idles) continue;
    const Identity& identity = connection.process->identity();
    result.push_back({.job = identity.job,
                      .rank = identity.rank,
                      .only_hardware = polls_only_hardware(connection),
                      .yields = connection.answer->polls,
                      .spins = connection.answer->spins,
                      .awaits_gpu = !gpu::reached(connection.answer->awaited)});
  }
  return result;
}

}  // namespace verbatim::supervisor
