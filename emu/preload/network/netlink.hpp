// Parses a netlink request and builds the emulated NICs' part of the response. netlink.cpp intercepts the
// requests, and netlink_routes.cpp and netlink_rdma.cpp answer them.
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

// Returns the value at an offset, or a zeroed value if the bytes end before it does.
template <class T>
T read_at(Bytes bytes, std::size_t offset = 0) {
  T value{};
  if (offset + sizeof value <= bytes.size()) std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

struct Request {
  // Returns the payload of an attribute, which is empty if the request lacks the attribute. The attributes
  // follow a fixed struct of `fixed_bytes` at the start of the body.
  Bytes attribute(std::size_t fixed_bytes, unsigned short type) const {
    for (std::size_t offset = NLMSG_ALIGN(fixed_bytes);;) {
      const auto candidate = read_at<rtattr>(body, offset);
      if (candidate.rta_len < sizeof candidate) return {};
      const std::size_t length = std::min<std::size_t>(candidate.rta_len, body.size() - offset);
      if (candidate.rta_type == type) return body.subspan(offset, length).subspan(sizeof candidate);
      offset += RTA_ALIGN(candidate.rta_len);
    }
  }
  // Whether the request asks for all objects of its kind.
  bool is_dump() const { return (header.nlmsg_flags & NLM_F_DUMP) != 0; }

  nlmsghdr header;
  Bytes body;
};

// Builds the messages of one response datagram.
class Response {
 public:
  // `port_id` is the netlink address of the socket that sent the request.
  Response(const Request& request, std::uint32_t port_id) {
    header_.nlmsg_flags = request.is_dump() ? NLM_F_MULTI : 0;
    header_.nlmsg_seq = request.header.nlmsg_seq;
    header_.nlmsg_pid = port_id;
  }

  Response& begin_message(std::uint16_t type) {
    message_start_ = bytes.size();
    header_.nlmsg_type = type;
    return add(header_);
  }
  // Appends a value to the current message, and updates the length in that message's header.
  template <class T>
  Response& add(const T& value) {
    const Bytes value_bytes = std::as_bytes(std::span(&value, 1));
    bytes.insert(bytes.end(), value_bytes.begin(), value_bytes.end());
    bytes.resize(NLMSG_ALIGN(bytes.size()));
    const auto length = static_cast<std::uint32_t>(bytes.size() - message_start_);
    std::memcpy(&bytes[message_start_], &length, sizeof length);
    return *this;
  }
  template <class T>
  Response& add_attribute(unsigned short type, const T& value) {
    return add(rtattr{RTA_LENGTH(sizeof value), type}).add(value);
  }
  void fail(const Request& request, int error) {
    header_.nlmsg_flags = 0;
    begin_message(NLMSG_ERROR).add(nlmsgerr{-error, request.header});
    has_failed = true;
  }

  std::vector<std::byte> bytes;
  bool is_complete = false;  // The kernel has nothing to add, so the request is not passed on.
  bool has_failed = false;

 private:
  nlmsghdr header_{};
  std::size_t message_start_ = 0;
};

// These leave the response empty if the request does not concern the emulated NICs.
void answer_route_request(const Request& request, Response& response);
void answer_rdma_request(const Request& request, Response& response);

}  // namespace verbatim::preload::netlink
