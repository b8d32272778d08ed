#include "emu/nic/transport/ib/reliable_transport.hpp"

namespace verbatim::nic {

ReliableTransport::ReliableTransport(QpContext& qp, std::unique_ptr<Addressing> addressing)
    : addressing_(std::move(addressing)),
      connection_(qp, addressing_.get()),
      responder_(qp, addressing_.get()),
      requester_(qp, addressing_.get()) {}

// The requester and the responder take turns in being asked first, so that a long read response cannot starve
// the requests.
[[gnu::flatten]] fabric::Packet* ReliableTransport::next_packet() {
  is_requesters_turn_ = !is_requesters_turn_;
  const bool is_responder_first = !is_requesters_turn_;
  fabric::Packet* packet = nullptr;
  if (is_responder_first) packet = responder_.next_packet();
  if (packet == nullptr) packet = requester_.next_packet();
  if (packet == nullptr && !is_responder_first) packet = responder_.next_packet();
  return Connection::allow_marking(packet);
}

[[gnu::flatten]] void ReliableTransport::receive(const fabric::Packet& packet) {
  if (!connection_.accept(packet)) return;
  if (traits(packet.rdma().opcode).is_request()) {
    responder_.receive(packet);
  } else {
    requester_.receive(packet);
  }
}

void ReliableTransport::timer_expired(TimerId timer) {
  switch (static_cast<IbTimer>(timer)) {
    case kAckTimer: return requester_.ack_timer_expired();
    case kResponseGapTimer: return requester_.gap_timer_expired();
    case kRequestGapTimer: return responder_.gap_timer_expired();
  }
}

}  // namespace verbatim::nic
