#include "core/bootstrap.hpp"

#include <poll.h>
#include <unistd.h>

#include <boost/asio/basic_socket_acceptor.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>
#include <charconv>
#include <cstdlib>

#include "core/error.hpp"

namespace gdaki {
namespace {

namespace asio = boost::asio;
using Protocol = asio::generic::stream_protocol;
using Socket = Protocol::socket;

constexpr int kRetryMs = 2;
constexpr int kAttempts = 60'000 / kRetryMs;
constexpr std::uint64_t kLargestMessage = 1U << 30;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr)
    throw Error(std::string(name) + " is not set. Set RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT");
  return value;
}

template <class T>
T number(const char* name) {
  const std::string text = variable(name);
  T value = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), value);
  if (parsed.ec != std::errc{} || *parsed.ptr != '\0')
    throw Error(std::string(name) + " is '" + text + "', not a number in range");
  return value;
}

void send(Socket& socket, const std::string& message) {
  const std::uint64_t size = message.size();
  asio::write(socket, std::array{asio::buffer(&size, sizeof size), asio::buffer(message)});
}

std::string receive(Socket& socket) {
  std::uint64_t size = 0;
  asio::read(socket, asio::buffer(&size, sizeof size));
  if (size > kLargestMessage) throw Error("bootstrap: the other end of the connection is not a rank");
  std::string message(size, '\0');
  asio::read(socket, asio::buffer(message));
  return message;
}

}  // namespace

// Rank 0 has one for each other rank, in order; the others have one, to rank 0.
struct Bootstrap::Sockets {
  asio::io_context io;
  std::vector<Socket> peers;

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

Bootstrap::Bootstrap()
    : Bootstrap(number<std::uint32_t>("RANK"), number<std::uint32_t>("WORLD_SIZE"), variable("MASTER_ADDR"),
                number<std::uint16_t>("MASTER_PORT")) {}

Bootstrap::Bootstrap(std::uint32_t rank, std::uint32_t size, const std::string& address, std::uint16_t port)
    : rank_(rank), size_(size), sockets_(std::make_unique<Sockets>()) {
  if (rank >= size)
    throw Error("bootstrap: there is no rank " + std::to_string(rank) + " among " + std::to_string(size));
  const bool local = address.starts_with('/');
  try {
    const Protocol::endpoint endpoint =
        local ? Protocol::endpoint(asio::local::stream_protocol::endpoint(address))
              : asio::ip::tcp::resolver(sockets_->io)
                    .resolve(address, std::to_string(port))
                    .begin()
                    ->endpoint();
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

Bootstrap::Bootstrap(Bootstrap&&) noexcept = default;
Bootstrap& Bootstrap::operator=(Bootstrap&&) noexcept = default;
Bootstrap::~Bootstrap() = default;

std::string Bootstrap::exchange(std::string mine) {
  try {
    if (rank_ != 0) {
      send(sockets_->peers[0], mine);
      return receive(sockets_->peers[0]);
    }
    for (Socket& socket : sockets_->peers) mine += receive(socket);
    for (Socket& socket : sockets_->peers) send(socket, mine);
    return mine;
  } catch (const boost::system::system_error& error) {
    throw Error("bootstrap: another rank has gone: " + error.code().message());
  }
}

}  // namespace gdaki
