// Cuts the requests of a send queue into packets, and numbers the packets. The reliable and the unreliable
// requester both use it. See the InfiniBand specification, volume 1, section 9.7.3.
#pragma once

#include <cstdint>
#include <optional>

#include "emu/nic/qp/qp_context.hpp"
#include "emu/nic/transport/ib/addressing.hpp"

namespace verbatim::nic {

// The position of a packet among all that a QP has sent or received. It is like a PSN, except that it starts
// at 0 and never wraps.
using Sequence = std::uint64_t;

// A request, with the sequence numbers that it takes. A read takes one for each packet of its response. A
// request that sends nothing, such as a NOP, or that has failed takes none.
struct Message {
  Sequence first;
  std::uint32_t packets;
  SendRequest request;

  Sequence end() const { return first + packets; }
  // Whether the responder answers with data, as it does for reads and atomics.
  bool awaits_response() const { return nic::awaits_response(request.opcode); }
};

class Segmenter {
 public:
  // `addressing` may be null.
  Segmenter(QpContext& qp, Addressing* addressing) : qp_(qp), addressing_(addressing) {}

  // Fetches the next request from the send queue, if there is one.
  std::optional<Message> next_message();
  // The first sequence number that no message has taken.
  Sequence end() const { return end_; }
  fabric::Psn psn_of(Sequence sequence) const {
    return qp_.attributes().send_psn + static_cast<std::int64_t>(sequence);
  }
  std::uint32_t byte_offset(const Message& message, Sequence sequence) const {
    return static_cast<std::uint32_t>(sequence - message.first) * qp_.attributes().mtu;
  }

  // On UD and DC, points the QP at the message's destination. Returns false if the message must wait.
  bool select_destination(const Message& message, bool is_oldest_request, Sequence next) {
    return addressing_ == nullptr || select_destination_of_wqe(message, is_oldest_request, next);
  }
  // Builds one packet of the message, and reads its payload. On a local error it returns null, and leaves the
  // error in the message's request.
  fabric::Packet* build_packet(Message& message, Sequence sequence);

 private:
  bool select_destination_of_wqe(const Message& message, bool is_oldest_request, Sequence next);

  QpContext& qp_;
  Addressing* addressing_;
  Sequence end_ = 0;
};

}  // namespace verbatim::nic
