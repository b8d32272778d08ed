// What the connected services do with every packet before their requester or responder sees it: they check
// that it comes from the peer, and handle congestion marks and congestion notification packets (CNPs).
#pragma once

#include "emu/nic/qp/qp_context.hpp"
#include "emu/nic/transport/ib/addressing.hpp"

namespace verbatim::nic {

// The timers of the InfiniBand transports. A gap timer waits for a missing request or response, which may
// only be late on a fabric that reorders packets.
enum IbTimer : TimerId { kAckTimer, kRequestGapTimer, kResponseGapTimer };

// A packet with a BTH for the QP's peer.
inline fabric::Packet* make_ib_packet(QpContext& qp, fabric::Opcode opcode, fabric::Psn psn,
                                      std::uint32_t payload_bytes = 0) {
  fabric::Packet* packet = qp.new_packet();
  fabric::RdmaHeaders& headers = packet->make_rdma(qp.spec().service, opcode, payload_bytes);
  headers.destination_qp = qp.attributes().remote_qp;
  headers.psn = psn;
  return packet;
}

class Connection {
 public:
  // `addressing` may be null.
  Connection(QpContext& qp, const Addressing* addressing) : qp_(qp), addressing_(addressing) {}

  // Handles a CNP or a congestion mark, and raises the event for the first packet of a connection. Returns
  // whether the packet is a request or a response from the peer, which the caller must then process.
  bool accept(const fabric::Packet& packet);
  // Lets switches mark an outgoing packet, which may be null. RoCEv1 has no ECN field.
  static fabric::Packet* allow_marking(fabric::Packet* packet) {
    if (packet != nullptr && packet->route.framing != fabric::Framing::kRoceV1)
      packet->ecn = fabric::Ecn::kCapable;
    return packet;
  }

 private:
  bool is_from_peer(const fabric::Route& route) const;
  void send_cnp();

  QpContext& qp_;
  const Addressing* addressing_;
  bool is_established_ = false;
};

}  // namespace verbatim::nic
