// What XRC, UD and DC add to the requester and the responder: a header in each request, and for UD and DC a
// destination in each WQE. RC and UC have no Addressing.
#pragma once

#include <cstdint>

#include "emu/fabric/packet/rdma_headers.hpp"
#include "emu/nic/queues/wqe.hpp"
#include "emu/nic/transport/ib/aeth.hpp"

namespace verbatim::nic {

class Addressing {
 public:
  virtual ~Addressing() = default;

  // At the requester, before each packet. Points the QP at the WQE's destination. Returns false if the WQE
  // must wait.
  virtual bool select_destination(const SendWqe& /*wqe*/, bool /*is_oldest_request*/,
                                  fabric::Psn /*next_psn*/) {
    return true;
  }
  virtual void add_header(const SendWqe& wqe, fabric::RdmaHeaders& request) const = 0;
  virtual void add_cnp_header(fabric::RdmaHeaders& /*cnp*/) const {}

  // At the responder. Returns kAck if the request's header is valid, and otherwise the NAK to send. May
  // change the protection domain in which the request is executed.
  virtual aeth::Syndrome check_header(const fabric::RdmaHeaders& /*request*/, std::uint32_t& /*pd*/) {
    return aeth::kAck;
  }
};

}  // namespace verbatim::nic
