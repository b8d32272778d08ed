// Our part of the answer to a netlink request.
#pragma once

#include <linux/rtnetlink.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <vector>

namespace verbatim::preload::netlink {

using Bytes = std::span<const std::byte>;

// Zeros if it is not all there.
template <class T>
T peek(Bytes bytes, std::size_t offset = 0) {
  T value{};
  if (offset + sizeof value <= bytes.size()) std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

struct Request {
  // Empty if there is none. The attributes follow a fixed part of that size.
  Bytes attribute(std::size_t fixed, unsigned short type) const {
    for (std::size_t at = NLMSG_ALIGN(fixed); peek<rtattr>(body, at).rta_len >= sizeof(rtattr);
         at += RTA_ALIGN(peek<rtattr>(body, at).rta_len)) {
      const auto found = peek<rtattr>(body, at);
      if (found.rta_type == type)
        return body.subspan(at)
            .first(std::min<std::size_t>(found.rta_len, body.size() - at))
            .subspan(sizeof found);
    }
    return {};
  }
  bool dumps() const { return (header.nlmsg_flags & NLM_F_DUMP) != 0; }

  nlmsghdr header;
  Bytes body;
};

class Answer {
 public:
  // `port` is that of the asking socket.
  Answer(const Request& request, std::uint32_t port)
      : header_{0, 0, static_cast<std::uint16_t>(request.dumps() ? NLM_F_MULTI : 0), request.header.nlmsg_seq,
                port} {}

  Answer& message(std::uint16_t type) {
    start_ = bytes.size();
    header_.nlmsg_type = type;
    return add(header_);
  }
  template <class T>
  Answer& add(const T& value) {
    const Bytes more = std::as_bytes(std::span(&value, 1));
    bytes.insert(bytes.end(), more.begin(), more.end());
    bytes.resize(NLMSG_ALIGN(bytes.size()));
    const auto length = static_cast<std::uint32_t>(bytes.size() - start_);
    std::memcpy(&bytes[start_], &length, sizeof length);
    return *this;
  }
  template <class T>
  Answer& attribute(unsigned short type, const T& value) {
    return add(rtattr{RTA_LENGTH(sizeof value), type}).add(value);
  }
  void fail(const Request& request, int error) {
    header_.nlmsg_flags = 0;
    message(NLMSG_ERROR).add(nlmsgerr{-error, request.header});
    failed = true;
  }

  std::vector<std::byte> bytes;
  bool complete = false;  // the kernel has nothing to add
  bool failed = false;

 private:
  nlmsghdr header_;
  std::size_t start_ = 0;
};

// Each leaves the answer empty if the request is not about the emulated NICs.
void answer_routing(const Request& request, Answer& answer);
void answer_rdma(const Request& request, Answer& answer);

}  // namespace verbatim::preload::netlink
