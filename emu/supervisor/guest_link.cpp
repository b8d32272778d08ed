#include "emu/supervisor/guest_link.hpp"

#include <endian.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <bit>
#include <cstring>

namespace verbatim::supervisor {
namespace {

// On the socket, each frame is preceded by its length as a big-endian 32-bit number.
constexpr std::size_t kLengthPrefixBytes = 4;
// This is far above any Ethernet frame, so a longer length means that the stream is not QEMU's.
constexpr std::size_t kMaxFrameBytes = 128 << 10;
// If a guest stops reading, frames are dropped once this much is queued.
constexpr std::size_t kMaxOutboundBytes = 16 << 20;
// The wall time between two attempts to connect.
constexpr auto kConnectPeriod = 20ms;

}  // namespace

GuestLink::GuestLink(std::string socket_path, machine::ExternalHost& external_host)
    : path_(std::move(socket_path)), external_host_(external_host) {
  external_host.emit = [this](const nic::Frame& frame) { enqueue_frame(frame); };
}

void GuestLink::enqueue_frame(const nic::Frame& frame) {
  if (!is_connected() || outbound_.size() > kMaxOutboundBytes) return;
  const auto prefix = std::bit_cast<std::array<std::uint8_t, kLengthPrefixBytes>>(
      htobe32(static_cast<std::uint32_t>(frame.size())));
  outbound_.insert(outbound_.end(), prefix.begin(), prefix.end());
  outbound_.insert(outbound_.end(), frame.begin(), frame.end());
}

void GuestLink::try_to_connect() {
  if (std::chrono::steady_clock::now() < next_connect_at_) return;
  next_connect_at_ = std::chrono::steady_clock::now() + kConnectPeriod;
  FileDescriptor attempt(
      throw_if_failed(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "make a socket"));
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  path_.copy(address.sun_path, sizeof address.sun_path - 1);
  if (connect(attempt.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return;
  socket_ = std::move(attempt);
  has_connected_ = true;
  inbound_.clear();
  outbound_.clear();
}

void GuestLink::send_queued_bytes() {
  if (outbound_.empty()) return;
  const ssize_t sent = send(socket_.get(), outbound_.data(), outbound_.size(), MSG_NOSIGNAL);
  if (sent > 0) outbound_.erase(outbound_.begin(), outbound_.begin() + sent);
}

bool GuestLink::receive_bytes() {
  std::array<std::uint8_t, 64 << 10> chunk;
  const ssize_t received = recv(socket_.get(), chunk.data(), chunk.size(), 0);
  const bool has_disconnected = received == 0 || (received < 0 && errno != EAGAIN);
  if (has_disconnected) socket_ = FileDescriptor();
  if (received <= 0) return false;
  inbound_.insert(inbound_.end(), chunk.begin(), chunk.begin() + received);
  return true;
}

void GuestLink::inject_complete_frames() {
  std::span<const std::uint8_t> unparsed = inbound_;
  while (unparsed.size() >= kLengthPrefixBytes) {
    std::uint32_t prefix = 0;
    std::memcpy(&prefix, unparsed.data(), kLengthPrefixBytes);
    const std::size_t frame_bytes = be32toh(prefix);
    if (frame_bytes > kMaxFrameBytes) socket_ = FileDescriptor();  // The peer does not speak QEMU's protocol.
    if (unparsed.size() < kLengthPrefixBytes + frame_bytes) break;
    external_host_.inject(unparsed.subspan(kLengthPrefixBytes, frame_bytes));
    unparsed = unparsed.subspan(kLengthPrefixBytes + frame_bytes);
  }
  inbound_.erase(inbound_.begin(), inbound_.end() - std::ssize(unparsed));
}

bool GuestLink::exchange_frames() {
  if (!is_connected()) try_to_connect();
  if (!is_connected()) return false;
  send_queued_bytes();
  if (!receive_bytes()) return false;
  inject_complete_frames();
  return true;
}

}  // namespace verbatim::supervisor
