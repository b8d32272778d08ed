// Adds the emulated NICs to the kernel's netlink answers. Our part of an answer is one datagram, which the
// thread that asked receives ahead of the kernel's.
#undef _FORTIFY_SOURCE  // NOLINT(bugprone-reserved-identifier): it would define recv inline

#include "emu/preload/netlink.hpp"

#include <rdma/rdma_netlink.h>
#include <sys/socket.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "emu/preload/channel.hpp"
#include "emu/preload/interfaces.hpp"
#include "emu/preload/real.hpp"
#include "emu/preload/waits.hpp"

namespace verbatim::preload {
namespace {

constexpr std::size_t kMaxRequestBytes = 1024;

struct Pending {
  int socket;
  std::vector<std::byte> bytes;
  bool replaces;  // the kernel's, which is then a mere acknowledgement
};
thread_local Pending* pending = nullptr;

bool is_routing_socket(int socket) {
  const auto option = [&](int name) {
    int value = -1;
    socklen_t size = sizeof value;
    getsockopt(socket, SOL_SOCKET, name, &value, &size);
    return value;
  };
  return option(SO_DOMAIN) == AF_NETLINK && option(SO_PROTOCOL) == NETLINK_ROUTE;
}

// Sending would bind it too.
std::uint32_t port_of(int socket) {
  sockaddr_nl own{AF_NETLINK, 0, 0, 0};
  socklen_t size = sizeof own;
  getsockname(socket, reinterpret_cast<sockaddr*>(&own), &size);
  if (own.nl_pid == 0 && bind(socket, reinterpret_cast<sockaddr*>(&own), size) == 0)
    getsockname(socket, reinterpret_cast<sockaddr*>(&own), &size);
  return own.nl_pid;
}

// `pass` sends the caller's own message.
template <class Pass>
ssize_t ask(int socket, const void* data, std::size_t size, Pass pass) {
  const netlink::Bytes bytes(static_cast<const std::byte*>(data), data != nullptr ? size : 0);
  const auto header = netlink::peek<nlmsghdr>(bytes);
  const unsigned type = header.nlmsg_type;
  const bool for_rdma = RDMA_NL_GET_CLIENT(type) == RDMA_NL_NLDEV;
  if ((!for_rdma && type != RTM_GETLINK && type != RTM_GETADDR && type != RTM_GETROUTE) ||
      header.nlmsg_len > size || header.nlmsg_len < sizeof header || directory() == nullptr ||
      !is_routing_socket(socket))
    return pass();
  const netlink::Request request{header, bytes.first(header.nlmsg_len).subspan(sizeof header)};
  netlink::Answer answer(request, port_of(socket));
  (for_rdma ? netlink::answer_rdma : netlink::answer_routing)(request, answer);
  if (answer.bytes.empty() && !answer.complete) return pass();

  // The kernel's acknowledgement makes the socket readable.
  const nlmsghdr nothing{sizeof nothing, NLMSG_NOOP, NLM_F_REQUEST | NLM_F_ACK, header.nlmsg_seq, 0};
  if ((answer.complete ? VERBATIM_REAL(send)(socket, &nothing, sizeof nothing, 0) : pass()) < 0) return -1;
  if (answer.complete && request.dumps() && !answer.failed) answer.message(NLMSG_DONE).add(0);
  const bool acknowledges = (header.nlmsg_flags & NLM_F_ACK) != 0 && !request.dumps() && !answer.failed;
  delete std::exchange(pending,
                       new Pending{socket, std::move(answer.bytes), answer.complete && !acknowledges});
  return static_cast<ssize_t>(size);
}

bool has_answer(int socket) { return pending != nullptr && pending->socket == socket; }

ssize_t take_answer(void* data, std::size_t room, int flags) {
  const std::size_t size = pending->bytes.size();
  std::copy_n(pending->bytes.begin(), std::min(size, room), static_cast<std::byte*>(data));
  if ((flags & MSG_PEEK) == 0) {
    const std::unique_ptr<Pending> taken(std::exchange(pending, nullptr));
    if (taken->replaces) recv(taken->socket, nullptr, 0, MSG_DONTWAIT);
  }
  return static_cast<ssize_t>((flags & MSG_TRUNC) != 0 ? size : std::min(size, room));
}

}  // namespace
}  // namespace verbatim::preload

using namespace verbatim::preload;

// The kernel need not have NETLINK_RDMA, and its answers would be about other devices. Its messages have
// types that no routing socket does, so one of those stands in.
VERBATIM_EXPORT int socket(int domain, int type, int protocol) {
  const bool for_rdma = domain == AF_NETLINK && protocol == NETLINK_RDMA && directory() != nullptr;
  return VERBATIM_REAL(socket)(domain, type, for_rdma ? NETLINK_ROUTE : protocol);
}

VERBATIM_EXPORT ssize_t send(int socket, const void* data, std::size_t size, int flags) {
  return ask(socket, data, size, [&] { return VERBATIM_REAL(send)(socket, data, size, flags); });
}

VERBATIM_EXPORT ssize_t sendto(int socket, const void* data, std::size_t length, int flags,
                               const sockaddr* address, socklen_t size) {
  AddressRoom room{};
  return ask(socket, data, length, [&] {
    return VERBATIM_REAL(sendto)(socket, data, length, flags, on_loopback(address, size, room), size);
  });
}

VERBATIM_EXPORT ssize_t sendmsg(int socket, const msghdr* message, int flags) {
  // UCX sends a request's header and its body as two pieces.
  std::array<std::byte, kMaxRequestBytes> gathered;
  const bool in_pieces = message->msg_iovlen > 1 && message->msg_iov[0].iov_len == sizeof(nlmsghdr) &&
                         directory() != nullptr && is_routing_socket(socket);
  iovec whole = message->msg_iovlen == 1 ? message->msg_iov[0] : iovec{gathered.data(), 0};
  for (const iovec& piece : std::span(message->msg_iov, in_pieces ? message->msg_iovlen : 0)) {
    const std::size_t size = std::min(piece.iov_len, gathered.size() - whole.iov_len);
    std::copy_n(static_cast<const std::byte*>(piece.iov_base), size, gathered.begin() + whole.iov_len);
    whole.iov_len += size;
  }
  AddressRoom room{};
  msghdr copy = *message;
  copy.msg_name =
      const_cast<sockaddr*>(on_loopback(static_cast<sockaddr*>(copy.msg_name), copy.msg_namelen, room));
  return ask(socket, whole.iov_base, whole.iov_len,
             [&] { return VERBATIM_REAL(sendmsg)(socket, &copy, flags); });
}

VERBATIM_EXPORT ssize_t recv(int socket, void* data, std::size_t size, int flags) {
  return has_answer(socket) ? take_answer(data, size, flags)
                            : note_socket_call(VERBATIM_REAL(recv)(socket, data, size, flags));
}

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming): libc's name
VERBATIM_EXPORT ssize_t __recv_chk(int socket, void* data, std::size_t size, std::size_t room, int flags) {
  return recv(socket, data, std::min(size, room), flags);
}

VERBATIM_EXPORT ssize_t recvmsg(int socket, msghdr* message, int flags) {
  if (!has_answer(socket) || message->msg_iovlen == 0)
    return note_socket_call(VERBATIM_REAL(recvmsg)(socket, message, flags));
  const sockaddr_nl kernel{AF_NETLINK, 0, 0, 0};
  if (message->msg_name != nullptr)
    std::memcpy(message->msg_name, &kernel, std::min<std::size_t>(sizeof kernel, message->msg_namelen));
  message->msg_namelen = sizeof kernel;
  message->msg_controllen = 0;
  message->msg_flags = pending->bytes.size() > message->msg_iov[0].iov_len ? MSG_TRUNC : 0;
  return take_answer(message->msg_iov[0].iov_base, message->msg_iov[0].iov_len, flags);
}
