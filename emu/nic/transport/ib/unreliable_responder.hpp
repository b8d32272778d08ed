// The responder of UC and UD. It never answers. A message that lacks a packet, or that fails a check, is
// dropped silently, and its receive WQE serves the next message. See the InfiniBand specification, volume 1,
// section 9.8.
#pragma once

#include "emu/nic/transport/ib/message_receiver.hpp"

namespace verbatim::nic {

class UnreliableResponder {
 public:
  explicit UnreliableResponder(QpContext& qp) : qp_(qp), receiver_(qp, /*addressing=*/nullptr) {}

  void receive(const fabric::Packet& request) {
    const fabric::RdmaHeaders& headers = request.rdma();
    if (!is_opcode_of_service(traits(headers.opcode))) return;
    if (request.part.is_first || headers.psn != expected_psn_) receiver_.abandon_message();
    expected_psn_ = headers.psn + 1;
    const bool is_executed =
        receiver_.validate(request) == aeth::kAck && receiver_.place(request) == aeth::kAck;
    if (!is_executed) receiver_.abandon_message();
    // An error in the receive WQE itself is the local program's fault, and fails the QP.
    if (qp_.receive_queue().has_failed()) qp_.fail();
  }

 private:
  // UD has only sends of one packet. UC has sends and writes. Neither can invalidate a key.
  bool is_opcode_of_service(const fabric::OpcodeTraits& opcode) const {
    if (opcode.has_invalidate) return false;
    const bool is_send = opcode.operation == fabric::Operation::kSend;
    if (qp_.is_datagram()) return is_send && opcode.is_first && opcode.is_last;
    return is_send || opcode.operation == fabric::Operation::kWrite;
  }

  QpContext& qp_;
  MessageReceiver receiver_;
  fabric::Psn expected_psn_;
};

}  // namespace verbatim::nic
