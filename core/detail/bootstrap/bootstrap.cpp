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

constexpr int kRetryMs = 2;
constexpr int kAttempts = 60'000 / kRetryMs;
constexpr std::uint64_t kLargestExchange = 1U << 30;

void send(Socket& socket, const std::string& message) {
  const std::uint64_t size = message.size();
  asio::write(socket, std::array{asio::buffer(&size, sizeof size), asio::buffer(message)});
}

std::string receive(Socket& socket) {
  std::uint64_t size = 0;
  asio::read(socket, asio::buffer(&size, sizeof size));
  if (size > kLargestExchange) throw Error("bootstrap: the other end of the connection is not a rank");
  std::string message(size, '\0');
  asio::read(socket, asio::buffer(message));
  return message;
}

}  // namespace

// Rank 0 has one for each other rank, in order; the others have one, to rank 0.
struct Bootstrap::Sockets {
  asio::io_context io;
  std::vector<Socket> peers;

  // Debian gives a host's own name a loopback address, at which no other host would find it.
  asio::ip::tcp::endpoint resolve(const std::string& address, std::uint16_t port, bool listens) {
    const auto found = asio::ip::tcp::resolver(io).resolve(address, std::to_string(port));
    const auto ipv4 = std::find_if(found.begin(), found.end(),
                                   [](const auto& entry) { return entry.endpoint().address().is_v4(); });
    const asio::ip::tcp::endpoint endpoint = (ipv4 != found.end() ? ipv4 : found.begin())->endpoint();
    const bool own_name = endpoint.address().is_loopback() && address != "localhost" &&
                          address != endpoint.address().to_string();
    return listens && own_name ? asio::ip::tcp::endpoint(endpoint.protocol(), port) : endpoint;
  }

  void accept(const Protocol::endpoint& endpoint, std::uint32_t size) {
    asio::basic_socket_acceptor<Protocol> acceptor(io, endpoint);
    while (peers.size() + 1 < size) peers.emplace_back(io);
    for (std::size_t joined = 0; joined < peers.size(); ++joined) {
      Socket socket = acceptor.accept();
      const std::string claim = receive(socket);
      const std::size_t rank = std::strtoul(claim.c_str(), nullptr, 10);
      if (claim != greeting(rank, size) || rank == 0 || rank >= size || peers[rank - 1].is_open()) {
        throw Error("bootstrap: rank 0 of " + std::to_string(size) + " was joined by '" +
                    claim.substr(0, 40) + "'. Each rank needs its own RANK and the same WORLD_SIZE");
      }
      peers[rank - 1] = std::move(socket);
    }
  }

  void connect(const Protocol::endpoint& endpoint, std::uint32_t rank, std::uint32_t size) {
    Socket& socket = peers.emplace_back(io);
    boost::system::error_code error;
    for (int attempt = 1; socket.connect(endpoint, error); ++attempt) {
      if (attempt == kAttempts) throw boost::system::system_error(error);
      socket.close();
      ::poll(nullptr, 0, kRetryMs);
    }
    send(socket, greeting(rank, size));
  }

  static std::string greeting(std::size_t rank, std::size_t size) {
    return std::to_string(rank) + " of " + std::to_string(size);
  }
};

Bootstrap::Bootstrap() : Bootstrap(detail::read_launch()) {}

Bootstrap::Bootstrap(const detail::Launch& launch)
    : Bootstrap(launch.rank, launch.size, launch.address, launch.port) {
  local_rank_ = launch.local_rank;
}

Bootstrap::Bootstrap(std::uint32_t rank, std::uint32_t size, const std::string& address, std::uint16_t port)
    : rank_(rank), size_(size), sockets_(std::make_shared<Sockets>()) {
  if (rank >= size)
    throw Error("bootstrap: there is no rank " + std::to_string(rank) + " among " + std::to_string(size));
  if (size == 1) return;
  const bool local = address.starts_with('/');
  try {
    const Protocol::endpoint endpoint =
        local ? Protocol::endpoint(asio::local::stream_protocol::endpoint(address))
              : sockets_->resolve(address, port, rank == 0);
    if (rank == 0) {
      sockets_->accept(endpoint, size);
      if (local) unlink(address.c_str());
    } else {
      sockets_->connect(endpoint, rank, size);
    }
    for (Socket& socket : sockets_->peers) {
      if (!local) socket.set_option(asio::ip::tcp::no_delay(true));
    }
  } catch (const boost::system::system_error& error) {
    throw Error("bootstrap: rank " + std::to_string(rank) + " cannot meet the others at " + address +
                (local ? "" : ":" + std::to_string(port)) + ": " + error.code().message());
  }
}

std::string Bootstrap::exchange_bytes(std::string mine, bool in_shares) const {
  try {
    if (rank_ != 0) {
      send(sockets_->peers[0], mine);
      return receive(sockets_->peers[0]);
    }
    const std::size_t each = mine.size();
    for (Socket& socket : sockets_->peers) {
      const std::string theirs = receive(socket);
      if (in_shares && theirs.size() != each) throw Error("bootstrap: the ranks' shares differ in size");
      mine += theirs;
    }
    const auto result_for = [&](std::size_t rank) {
      if (!in_shares) return mine;
      std::string shares;
      for (std::size_t from = 0; from < size_; ++from)
        shares.append(mine, from * each + rank * (each / size_), each / size_);
      return shares;
    };
    for (std::size_t rank = 1; rank < size_; ++rank) send(sockets_->peers[rank - 1], result_for(rank));
    return result_for(0);
  } catch (const boost::system::system_error& error) {
    throw Error("bootstrap: another rank has gone: " + error.code().message());
  }
}

}  // namespace gdaki
