// Adds the emulated NICs' interfaces to the kernel's answers about links and addresses, so that `ip` knows
// them. Our part of an answer is one datagram, which the thread that asked receives ahead of the kernel's.
#undef _FORTIFY_SOURCE  // NOLINT(bugprone-reserved-identifier): it would define recv inline

#include <linux/rtnetlink.h>
#include <net/if_arp.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "emu/preload/channel.hpp"
#include "emu/preload/interfaces.hpp"
#include "emu/preload/real.hpp"

namespace verbatim::preload {
namespace {

using protocol::Interface;
using Bytes = std::span<const std::byte>;

struct Answer {
  int socket;
  std::vector<std::byte> bytes{};
  bool replaces = false;  // the kernel's, which is then a mere acknowledgement
};
thread_local Answer* pending = nullptr;

template <class T>
T peek(Bytes bytes, std::size_t offset) {
  T value{};
  if (offset + sizeof value <= bytes.size()) std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

class Message {
 public:
  Message(Answer& answer, const nlmsghdr& header) : bytes_(answer.bytes), start_(bytes_.size()) {
    add(header);
  }

  template <class T>
  Message& add(const T& value) {
    const Bytes more = std::as_bytes(std::span(&value, 1));
    bytes_.insert(bytes_.end(), more.begin(), more.end());
    bytes_.resize(NLMSG_ALIGN(bytes_.size()));
    const auto length = static_cast<std::uint32_t>(bytes_.size() - start_);
    std::memcpy(&bytes_[start_], &length, sizeof length);
    return *this;
  }
  template <class T>
  Message& attribute(unsigned short type, const T& value) {
    return add(rtattr{RTA_LENGTH(sizeof value), type}).add(value);
  }

 private:
  std::vector<std::byte>& bytes_;
  std::size_t start_;
};

void add_link(Answer& answer, nlmsghdr header, const Interface& interface) {
  constexpr unsigned kLowerUp = 1U << 16;
  constexpr std::uint8_t kOperationalDown = 2;
  constexpr std::uint8_t kOperationalUp = 6;
  header.nlmsg_type = RTM_NEWLINK;
  Message(answer, header)
      .add(ifinfomsg{AF_UNSPEC, 0, ARPHRD_ETHER, static_cast<int>(interface.index),
                     flags_of(interface) | (interface.running ? kLowerUp : 0), 0})
      .attribute(IFLA_IFNAME, interface.name)
      .attribute(IFLA_MTU, interface.mtu)
      .attribute(IFLA_TXQLEN, 1000U)
      .attribute(IFLA_OPERSTATE, interface.running ? kOperationalUp : kOperationalDown)
      .attribute(IFLA_ADDRESS, interface.mac);
}

void add_addresses(Answer& answer, nlmsghdr header, const Interface& interface, unsigned family) {
  header.nlmsg_type = RTM_NEWADDR;
  if (interface.has_ipv4 && (family == AF_UNSPEC || family == AF_INET)) {
    Message(answer, header)
        .add(ifaddrmsg{AF_INET, protocol::kIpv4PrefixLength, IFA_F_PERMANENT, RT_SCOPE_UNIVERSE,
                       interface.index})
        .attribute(IFA_ADDRESS, interface.ipv4)
        .attribute(IFA_LOCAL, interface.ipv4)
        .attribute(IFA_LABEL, interface.name);
  }
  if (family == AF_UNSPEC || family == AF_INET6)
    Message(answer, header)
        .add(ifaddrmsg{AF_INET6, 64, IFA_F_PERMANENT, RT_SCOPE_LINK, interface.index})
        .attribute(IFA_ADDRESS, interface.ipv6);
}

// By its index, which both kinds of question have in the same place, or by its name.
std::optional<Interface> subject_of(Bytes question, bool of_link) {
  const auto index = peek<std::uint32_t>(question, NLMSG_HDRLEN + offsetof(ifinfomsg, ifi_index));
  if (index != 0 || !of_link) return find_interface(index - protocol::kFirstInterface);
  for (std::size_t at = NLMSG_SPACE(sizeof(ifinfomsg)); peek<rtattr>(question, at).rta_len >= sizeof(rtattr);
       at += RTA_ALIGN(peek<rtattr>(question, at).rta_len)) {
    if (peek<rtattr>(question, at).rta_type != IFLA_IFNAME) continue;
    const Bytes rest = question.subspan(at + sizeof(rtattr));
    const auto* const name = reinterpret_cast<const char*>(rest.data());
    return find_interface(std::string_view(name, strnlen(name, rest.size())));
  }
  return std::nullopt;
}

bool is_routing_socket(int socket) {
  const auto option = [&](int name) {
    int value = -1;
    socklen_t size = sizeof value;
    getsockopt(socket, SOL_SOCKET, name, &value, &size);
    return value;
  };
  return option(SO_DOMAIN) == AF_NETLINK && option(SO_PROTOCOL) == NETLINK_ROUTE;
}

// `pass` sends the caller's own message.
template <class Pass>
ssize_t ask(int socket, const void* data, std::size_t size, Pass pass) {
  const Bytes question(static_cast<const std::byte*>(data), data != nullptr ? size : 0);
  nlmsghdr header = peek<nlmsghdr>(question, 0);
  const bool of_link = header.nlmsg_type == RTM_GETLINK;
  if ((!of_link && header.nlmsg_type != RTM_GETADDR) || header.nlmsg_len > size || directory() == nullptr ||
      !is_routing_socket(socket))
    return pass();
  const bool dump = (header.nlmsg_flags & NLM_F_DUMP) != 0;
  const auto family = peek<std::uint8_t>(question, NLMSG_HDRLEN);
  const std::optional<Interface> subject = subject_of(question.first(header.nlmsg_len), of_link);
  if (subject ? !of_link && !dump : !dump || family == AF_BRIDGE) return pass();

  const nlmsghdr nothing{sizeof nothing, NLMSG_NOOP, NLM_F_REQUEST | NLM_F_ACK, header.nlmsg_seq, 0};
  if ((subject ? VERBATIM_REAL(send)(socket, &nothing, sizeof nothing, 0) : pass()) < 0) return -1;
  sockaddr_nl own{};
  socklen_t own_size = sizeof own;
  getsockname(socket, reinterpret_cast<sockaddr*>(&own), &own_size);
  const bool acknowledges = (header.nlmsg_flags & NLM_F_ACK) != 0 && !dump;
  header = {0, NLMSG_DONE, static_cast<std::uint16_t>(dump ? NLM_F_MULTI : 0), header.nlmsg_seq, own.nl_pid};
  auto answer = std::make_unique<Answer>(Answer{.socket = socket, .replaces = subject && !acknowledges});
  for (std::uint32_t nic = 0; const std::optional<Interface> interface = find_interface(nic); ++nic) {
    if (subject && subject->index != interface->index) continue;
    of_link ? add_link(*answer, header, *interface) : add_addresses(*answer, header, *interface, family);
  }
  if (subject && dump) Message(*answer, header).add(0);
  if (!answer->bytes.empty()) delete std::exchange(pending, answer.release());
  return static_cast<ssize_t>(size);
}

bool has_answer(int socket) { return pending != nullptr && pending->socket == socket; }

ssize_t take_answer(void* data, std::size_t room, int flags) {
  const std::size_t size = pending->bytes.size();
  std::copy_n(pending->bytes.begin(), std::min(size, room), static_cast<std::byte*>(data));
  if ((flags & MSG_PEEK) == 0) {
    const std::unique_ptr<Answer> taken(std::exchange(pending, nullptr));
    if (taken->replaces) recv(taken->socket, nullptr, 0, MSG_DONTWAIT);
  }
  return static_cast<ssize_t>((flags & MSG_TRUNC) != 0 ? size : std::min(size, room));
}

}  // namespace
}  // namespace verbatim::preload

using namespace verbatim::preload;

VERBATIM_EXPORT ssize_t send(int socket, const void* data, std::size_t size, int flags) {
  return ask(socket, data, size, [&] { return VERBATIM_REAL(send)(socket, data, size, flags); });
}

VERBATIM_EXPORT ssize_t sendmsg(int socket, const msghdr* message, int flags) {
  const iovec first = message->msg_iovlen == 1 ? message->msg_iov[0] : iovec{};
  AddressRoom room{};
  msghdr copy = *message;
  copy.msg_name =
      const_cast<sockaddr*>(on_loopback(static_cast<sockaddr*>(copy.msg_name), copy.msg_namelen, room));
  return ask(socket, first.iov_base, first.iov_len,
             [&] { return VERBATIM_REAL(sendmsg)(socket, &copy, flags); });
}

VERBATIM_EXPORT ssize_t recv(int socket, void* data, std::size_t size, int flags) {
  return has_answer(socket) ? take_answer(data, size, flags) : VERBATIM_REAL(recv)(socket, data, size, flags);
}

VERBATIM_EXPORT ssize_t recvmsg(int socket, msghdr* message, int flags) {
  if (!has_answer(socket) || message->msg_iovlen == 0) return VERBATIM_REAL(recvmsg)(socket, message, flags);
  const sockaddr_nl kernel{AF_NETLINK, 0, 0, 0};
  if (message->msg_name != nullptr)
    std::memcpy(message->msg_name, &kernel, std::min<std::size_t>(sizeof kernel, message->msg_namelen));
  message->msg_namelen = sizeof kernel;
  message->msg_controllen = 0;
  message->msg_flags = pending->bytes.size() > message->msg_iov[0].iov_len ? MSG_TRUNC : 0;
  return take_answer(message->msg_iov[0].iov_base, message->msg_iov[0].iov_len, flags);
}
