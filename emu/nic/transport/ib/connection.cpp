// Section numbers refer to volume 1 of the InfiniBand Architecture Specification.
#include "emu/nic/transport/ib/connection.hpp"

#include <utility>

namespace verbatim::nic {

// On InfiniBand, one end may send a GRH and the other none.
bool Connection::is_from_peer(const fabric::Route& route) const {
  return route.source == qp_.route().destination &&
         (route.framing == qp_.route().framing || is_infiniband(qp_.route().framing));
}

// Section 9.6: a packet that fails header validation is dropped silently.
bool Connection::accept(const fabric::Packet& packet) {
  const fabric::RdmaHeaders& headers = packet.rdma();
  const bool is_cnp = headers.opcode == fabric::Opcode::kCnp;
  if ((headers.service != qp_.spec().service && !is_cnp) || !is_from_peer(packet.route)) return false;
  // Section 11.6.3.1: the first packet that reaches a QP in the ready-to-receive state raises an event.
  if (qp_.state() == QpState::kReadyToReceive && !std::exchange(is_established_, true))
    qp_.raise_async_event(AsyncEvent::kCommunicationEstablished);
  if (is_cnp) {
    qp_.receive_congestion_notification();
    return false;
  }
  if (packet.ecn == fabric::Ecn::kCongestionExperienced && qp_.receive_congestion_mark(packet)) send_cnp();
  return true;
}

// Annex A17 for RoCEv2, and annex A10 for InfiniBand.
void Connection::send_cnp() {
  fabric::Packet* cnp = make_ib_packet(qp_, fabric::Opcode::kCnp, fabric::Psn{});
  if (addressing_ != nullptr) addressing_->add_cnp_header(cnp->rdma());
  qp_.nic_spec().congestion_control->classify_cnp(cnp->route);
  qp_.send_now(cnp);
}

}  // namespace verbatim::nic
