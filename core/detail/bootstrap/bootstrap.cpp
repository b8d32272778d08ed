// Implements Bootstrap. Every rank sends its contribution to rank 0, and rank 0 sends each rank its result.
#include "core/bootstrap.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <boost/asio/basic_socket_acceptor.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>
#include <cstdlib>

#include "core/detail/bootstrap/launcher.hpp"

namespace gdaki {
namespace {

namespace asio = boost::asio;
using Protocol = asio::generic::stream_protocol;
using Socket = Protocol::socket;

constexpr int kConnectRetryMs = 2;
constexpr int kConnectTimeoutMs = 60'000;
constexpr int kMaxConnectAttempts = kConnectTimeoutMs / kConnectRetryMs;
// A larger length is taken as a sign that some other program has connected. The limit is arbitrary.
constexpr std::uint64_t kMaxBootstrapMessageBytes = 1U << 30;
constexpr std::size_t kMaxQuotedGreetingBytes = 40;

// A message is its 8-byte length followed by its bytes.
void send_message(Socket& socket, const std::string& message) {
  const std::uint64_t size = message.size();
  asio::write(socket, std::array{asio::buffer(&size, sizeof size), asio::buffer(message)});
}

std::string receive_message(Socket& socket) {
  std::uint64_t size = 0;
  asio::read(socket, asio::buffer(&size, sizeof size));
  if (size > kMaxBootstrapMessageBytes)
    throw Error("bootstrap: the other end of the connection is not a rank");
  std::string message(size, '\0');
  asio::read(socket, asio::buffer(message));
  return message;
}

// Returns the first message that a rank sends to rank 0.
std::string make_greeting(std::size_t rank, std::size_t size) {
  return std::to_string(rank) + " of " + std::to_string(size);
}

}  // namespace

struct Bootstrap::Sockets {
  asio::io_context io;
  // Rank 0 has a socket to each other rank, in rank order. Every other rank has one socket, to rank 0.
  std::vector<Socket> peers;

  // Resolves rank 0's address, preferring IPv4.
  asio::ip::tcp::endpoint resolve(const std::string& address, std::uint16_t port, bool is_listener) {
    const auto results = asio::ip::tcp::resolver(io).resolve(address, std::to_string(port));
    const auto ipv4 = std::find_if(results.begin(), results.end(),
                                   [](const auto& entry) { return entry.endpoint().address().is_v4(); });
    const asio::ip::tcp::endpoint endpoint = (ipv4 != results.end() ? ipv4 : results.begin())->endpoint();
    // Debian resolves a host's own name to a loopback address, which other hosts cannot reach. Rank 0 then
    // listens on all addresses.
    const bool is_own_host_name = endpoint.address().is_loopback() && address != "localhost" &&
                                  address != endpoint.address().to_string();
    return is_listener && is_own_host_name ? asio::ip::tcp::endpoint(endpoint.protocol(), port) : endpoint;
  }

  void accept_all_ranks(const Protocol::endpoint& endpoint, std::uint32_t size) {
    asio::basic_socket_acceptor<Protocol> acceptor(io, endpoint);
    while (peers.size() + 1 < size) peers.emplace_back(io);
    for (std::size_t joined = 0; joined < peers.size(); ++joined) {
      Socket socket = acceptor.accept();
      const std::string greeting = receive_message(socket);
      const std::size_t rank = std::strtoul(greeting.c_str(), nullptr, 10);
      const bool is_valid = greeting == make_greeting(rank, size) && rank > 0 && rank < size;
      if (!is_valid || peers[rank - 1].is_open()) {
        throw Error("bootstrap: rank 0 of " + std::to_string(size) + " was joined by '" +
                    greeting.substr(0, kMaxQuotedGreetingBytes) +
                    "'. Each rank needs its own RANK and the same WORLD_SIZE");
      }
      peers[rank - 1] = std::move(socket);
    }
  }

  void connect_to_rank_0(const Protocol::endpoint& endpoint, std::uint32_t rank, std::uint32_t size) {
    Socket& socket = peers.emplace_back(io);
    for (int attempt = 1;; ++attempt) {
      boost::system::error_code error;
      if (!socket.connect(endpoint, error)) break;
      if (attempt == kMaxConnectAttempts) throw boost::system::system_error(error);
      socket.close();
      ::poll(nullptr, 0, kConnectRetryMs);  // With no file descriptors, poll() only sleeps.
    }
    send_message(socket, make_greeting(rank, size));
  }
};

Bootstrap::Bootstrap() : Bootstrap(detail::read_launch_info()) {}

Bootstrap::Bootstrap(const detail::LaunchInfo& launch)
    : Bootstrap(launch.rank, launch.size, launch.address, launch.port) {
  local_rank_ = launch.local_rank;
}

Bootstrap::Bootstrap(std::uint32_t rank, std::uint32_t size, const std::string& address, std::uint16_t port)
    : rank_(rank), size_(size), sockets_(std::make_shared<Sockets>()) {
  if (rank >= size)
    throw Error("bootstrap: there is no rank " + std::to_string(rank) + " among " + std::to_string(size));
  if (size == 1) return;
  const bool is_unix_socket = address.starts_with('/');
  try {
    const Protocol::endpoint endpoint =
        is_unix_socket ? Protocol::endpoint(asio::local::stream_protocol::endpoint(address))
                       : sockets_->resolve(address, port, /*is_listener=*/rank == 0);
    if (rank == 0) {
      sockets_->accept_all_ranks(endpoint, size);
      if (is_unix_socket) unlink(address.c_str());
    } else {
      sockets_->connect_to_rank_0(endpoint, rank, size);
    }
    if (is_unix_socket) return;
    for (Socket& socket : sockets_->peers) socket.set_option(asio::ip::tcp::no_delay(true));
  } catch (const boost::system::system_error& error) {
    throw Error("bootstrap: rank " + std::to_string(rank) + " cannot connect to the other ranks at " +
                address + (is_unix_socket ? "" : ":" + std::to_string(port)) + ": " + error.code().message());
  }
}

std::string Bootstrap::exchange_bytes(const std::string& contribution, Collective collective) const {
  try {
    if (rank_ != 0) {
      send_message(sockets_->peers[0], contribution);
      return receive_message(sockets_->peers[0]);
    }
    std::string gathered = contribution;
    for (Socket& socket : sockets_->peers) {
      const std::string message = receive_message(socket);
      if (collective == Collective::kAllToAll && message.size() != contribution.size())
        throw Error("bootstrap: the ranks passed different amounts of data to all_to_all");
      gathered += message;
    }
    const auto result_for = [&](std::size_t rank) {
      if (collective == Collective::kAllGather) return gathered;
      const std::size_t part_bytes = contribution.size() / size_;
      std::string parts;
      for (std::size_t sender = 0; sender < size_; ++sender)
        parts.append(gathered, sender * contribution.size() + rank * part_bytes, part_bytes);
      return parts;
    };
    for (std::size_t rank = 1; rank < size_; ++rank)
      send_message(sockets_->peers[rank - 1], result_for(rank));
    return result_for(0);
  } catch (const boost::system::system_error& error) {
    throw Error("bootstrap: another rank has gone: " + error.code().message());
  }
}

}  // namespace gdaki
