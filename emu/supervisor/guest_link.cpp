#include "emu/supervisor/guest_link.hpp"

#include <endian.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <bit>
#include <cstring>

namespace verbatim::supervisor {
namespace {

using Length = std::array<std::uint8_t, 4>;
constexpr std::size_t kLargestFrame = 1 << 17;
constexpr std::size_t kLargestBacklog = 16 << 20;  // for a guest that has stopped reading

}  // namespace

GuestLink::GuestLink(std::string path, machine::ExternalHost& outlet) : path_(std::move(path)), outlet_(outlet) {
  outlet.emit = [this](const nic::Frame& frame) {
    if (socket_.get() < 0 || outbound_.size() > kLargestBacklog) return;
    const auto length = std::bit_cast<Length>(htobe32(static_cast<std::uint32_t>(frame.size())));
    outbound_.insert(outbound_.end(), length.begin(), length.end());
    outbound_.insert(outbound_.end(), frame.begin(), frame.end());
  };
}

void GuestLink::connect() {
  if (std::chrono::steady_clock::now() < next_try_) return;
  next_try_ = std::chrono::steady_clock::now() + 20ms;
  Descriptor attempt(
      checked(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "make a socket"));
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  path_.copy(address.sun_path, sizeof address.sun_path - 1);
  if (::connect(attempt.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return;
  socket_ = std::move(attempt);
  has_connected_ = true;
  inbound_.clear();
  outbound_.clear();
}

bool GuestLink::exchange() {
  if (socket_.get() < 0) connect();
  if (socket_.get() < 0) return false;
  if (const ssize_t sent =
          outbound_.empty() ? 0 : send(socket_.get(), outbound_.data(), outbound_.size(), MSG_NOSIGNAL);
      sent > 0)
    outbound_.erase(outbound_.begin(), outbound_.begin() + sent);

  std::array<std::uint8_t, 1 << 16> chunk;
  const ssize_t received = recv(socket_.get(), chunk.data(), chunk.size(), 0);
  if (received == 0 || (received < 0 && errno != EAGAIN)) socket_ = Descriptor();
  if (received <= 0) return false;
  inbound_.insert(inbound_.end(), chunk.begin(), chunk.begin() + received);
  std::span<const std::uint8_t> rest = inbound_;
  for (std::uint32_t length = 0; rest.size() >= sizeof length; rest = rest.subspan(sizeof length + length)) {
    std::memcpy(&length, rest.data(), sizeof length);
    length = be32toh(length);
    if (length > kLargestFrame) socket_ = Descriptor();  // that is no QEMU
    if (rest.size() - sizeof length < length) break;
    outlet_.inject(rest.subspan(sizeof length, length));
  }
  inbound_.erase(inbound_.begin(), inbound_.end() - std::ssize(rest));
  return true;
}

}  // namespace verbatim::supervisor
