// Hooks the socket calls to add the emulated NICs to the Linux kernel's netlink responses. The emulated part
// of a response is one datagram, which the requesting thread receives before the kernel's part. The send
// hooks also map emulated hosts' addresses to the loopback interface (see interfaces.hpp).
#undef _FORTIFY_SOURCE  // NOLINT(bugprone-reserved-identifier): it would define recv inline

#include "emu/preload/network/netlink.hpp"

#include <rdma/rdma_netlink.h>
#include <sys/socket.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "emu/preload/channel.hpp"
#include "emu/preload/environment.hpp"
#include "emu/preload/network/interfaces.hpp"
#include "emu/preload/process/waits.hpp"
#include "emu/preload/real.hpp"

namespace verbatim::preload {
namespace {

// The most bytes of a request that sendmsg joins from several pieces. The limit is arbitrary.
constexpr std::size_t kMaxRequestBytes = 1024;
// Port id 0 is the kernel's. In a call of bind, it asks the kernel to choose an id.
constexpr sockaddr_nl kKernelAddress{.nl_family = AF_NETLINK, .nl_pad = 0, .nl_pid = 0, .nl_groups = 0};

// The emulated part of a response, which the thread has yet to receive.
struct PendingResponse {
  int socket;
  std::vector<std::byte> bytes;
  // The kernel's datagram is only an acknowledgement that the program did not ask for.
  bool should_discard_kernel_reply;
};
thread_local PendingResponse* pending_response = nullptr;

bool is_routing_socket(int socket) {
  const auto option = [&](int name) {
    int value = -1;
    socklen_t size = sizeof value;
    getsockopt(socket, SOL_SOCKET, name, &value, &size);
    return value;
  };
  return option(SO_DOMAIN) == AF_NETLINK && option(SO_PROTOCOL) == NETLINK_ROUTE;
}

// Returns a netlink socket's address. If the socket has none yet, this binds it, as sending would.
std::uint32_t bind_port_id(int socket) {
  sockaddr_nl address = kKernelAddress;
  socklen_t size = sizeof address;
  getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
  if (address.nl_pid == 0 && bind(socket, reinterpret_cast<sockaddr*>(&address), size) == 0)
    getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
  return address.nl_pid;
}

bool is_rdma_request(const nlmsghdr& header) {
  return RDMA_NL_GET_CLIENT(header.nlmsg_type) == RDMA_NL_NLDEV;
}

bool is_request_to_answer(int socket, const nlmsghdr& header, std::size_t size) {
  const unsigned type = header.nlmsg_type;
  const bool has_known_type =
      is_rdma_request(header) || type == RTM_GETLINK || type == RTM_GETADDR || type == RTM_GETROUTE;
  const bool has_valid_length = header.nlmsg_len >= sizeof header && header.nlmsg_len <= size;
  return has_known_type && has_valid_length && is_under_simulator() && is_routing_socket(socket);
}

// Sends a request that does nothing but make the kernel reply with an acknowledgement. That reply makes the
// socket readable, for a program that waits in poll.
ssize_t request_acknowledgement(int socket, std::uint32_t sequence) {
  const nlmsghdr no_op{.nlmsg_len = sizeof no_op,
                       .nlmsg_type = NLMSG_NOOP,
                       .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK,
                       .nlmsg_seq = sequence,
                       .nlmsg_pid = 0};
  return VERBATIM_REAL(send)(socket, &no_op, sizeof no_op, 0);
}

// Handles data that the program sends on any socket. If the data is a netlink request that concerns the
// emulated NICs, their part of the response is kept for the next receive call. `send_original` passes the
// program's data to the kernel.
template <class Send>
ssize_t send_or_answer(int socket, const void* data, std::size_t size, Send send_original) {
  const netlink::Bytes bytes(static_cast<const std::byte*>(data), data != nullptr ? size : 0);
  const auto header = netlink::read_at<nlmsghdr>(bytes);
  if (!is_request_to_answer(socket, header, size)) return send_original();
  const netlink::Request request{header, bytes.first(header.nlmsg_len).subspan(sizeof header)};
  netlink::Response response(request, bind_port_id(socket));
  if (is_rdma_request(header)) {
    netlink::answer_rdma_request(request, response);
  } else {
    netlink::answer_route_request(request, response);
  }
  // A response is complete if the kernel has nothing to add to it. The kernel then never sees the request.
  if (response.bytes.empty() && !response.is_complete) return send_original();

  const ssize_t sent =
      response.is_complete ? request_acknowledgement(socket, header.nlmsg_seq) : send_original();
  if (sent < 0) return -1;
  if (response.is_complete && request.is_dump() && !response.has_failed)
    response.begin_message(NLMSG_DONE).add(0);
  const bool expects_acknowledgement =
      (header.nlmsg_flags & NLM_F_ACK) != 0 && !request.is_dump() && !response.has_failed;
  delete std::exchange(
      pending_response,
      new PendingResponse{.socket = socket,
                          .bytes = std::move(response.bytes),
                          .should_discard_kernel_reply = response.is_complete && !expects_acknowledgement});
  return static_cast<ssize_t>(size);
}

bool has_pending_response(int socket) {
  return pending_response != nullptr && pending_response->socket == socket;
}

ssize_t receive_pending_response(void* data, std::size_t buffer_size, int flags) {
  const std::size_t size = pending_response->bytes.size();
  std::copy_n(pending_response->bytes.begin(), std::min(size, buffer_size), static_cast<std::byte*>(data));
  if ((flags & MSG_PEEK) == 0) {
    const std::unique_ptr<PendingResponse> received(std::exchange(pending_response, nullptr));
    if (received->should_discard_kernel_reply) recv(received->socket, nullptr, 0, MSG_DONTWAIT);
  }
  return static_cast<ssize_t>((flags & MSG_TRUNC) != 0 ? size : std::min(size, buffer_size));
}

}  // namespace
}  // namespace verbatim::preload

using namespace verbatim::preload;

// A NETLINK_RDMA socket is replaced by a NETLINK_ROUTE one. The kernel may lack NETLINK_RDMA, and would
// anyway answer about the real devices. RDMA requests can still be told apart, because no routing request has
// their types.
VERBATIM_EXPORT int socket(int domain, int type, int protocol) {
  const bool is_rdma = domain == AF_NETLINK && protocol == NETLINK_RDMA && is_under_simulator();
  return VERBATIM_REAL(socket)(domain, type, is_rdma ? NETLINK_ROUTE : protocol);
}

VERBATIM_EXPORT ssize_t send(int socket, const void* data, std::size_t size, int flags) {
  return send_or_answer(socket, data, size, [&] { return VERBATIM_REAL(send)(socket, data, size, flags); });
}

VERBATIM_EXPORT ssize_t sendto(int socket, const void* data, std::size_t length, int flags,
                               const sockaddr* address, socklen_t size) {
  AddressStorage storage{};
  return send_or_answer(socket, data, length, [&] {
    return VERBATIM_REAL(sendto)(socket, data, length, flags, map_to_loopback(address, size, storage), size);
  });
}

VERBATIM_EXPORT ssize_t sendmsg(int socket, const msghdr* message, int flags) {
  // UCX sends the header and the body of a netlink request as two pieces, which are joined here for parsing.
  const bool is_split_request = message->msg_iovlen > 1 && message->msg_iov[0].iov_len == sizeof(nlmsghdr) &&
                                is_under_simulator() && is_routing_socket(socket);
  std::array<std::byte, kMaxRequestBytes> joined;
  iovec data = message->msg_iovlen == 1 ? message->msg_iov[0] : iovec{joined.data(), 0};
  if (is_split_request) {
    for (const iovec& piece : std::span(message->msg_iov, message->msg_iovlen)) {
      const std::size_t size = std::min(piece.iov_len, joined.size() - data.iov_len);
      std::copy_n(static_cast<const std::byte*>(piece.iov_base), size, joined.begin() + data.iov_len);
      data.iov_len += size;
    }
  }
  AddressStorage storage{};
  msghdr mapped = *message;
  mapped.msg_name = const_cast<sockaddr*>(
      map_to_loopback(static_cast<sockaddr*>(mapped.msg_name), mapped.msg_namelen, storage));
  return send_or_answer(socket, data.iov_base, data.iov_len,
                        [&] { return VERBATIM_REAL(sendmsg)(socket, &mapped, flags); });
}

VERBATIM_EXPORT ssize_t recv(int socket, void* data, std::size_t size, int flags) {
  return has_pending_response(socket)
             ? receive_pending_response(data, size, flags)
             : yield_if_socket_polling(VERBATIM_REAL(recv)(socket, data, size, flags));
}

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming): libc's name
VERBATIM_EXPORT ssize_t __recv_chk(int socket, void* data, std::size_t size, std::size_t buffer_size,
                                   int flags) {
  return recv(socket, data, std::min(size, buffer_size), flags);
}

VERBATIM_EXPORT ssize_t recvmsg(int socket, msghdr* message, int flags) {
  if (!has_pending_response(socket) || message->msg_iovlen == 0)
    return yield_if_socket_polling(VERBATIM_REAL(recvmsg)(socket, message, flags));
  if (message->msg_name != nullptr)
    std::memcpy(message->msg_name, &kKernelAddress,
                std::min<std::size_t>(sizeof kKernelAddress, message->msg_namelen));
  message->msg_namelen = sizeof kKernelAddress;
  message->msg_controllen = 0;
  message->msg_flags = pending_response->bytes.size() > message->msg_iov[0].iov_len ? MSG_TRUNC : 0;
  return receive_pending_response(message->msg_iov[0].iov_base, message->msg_iov[0].iov_len, flags);
}
