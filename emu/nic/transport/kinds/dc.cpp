// mlx5's dynamically connected service (DC). An initiator is an RC requester that opens a new connection
// whenever a WQE names another target. A target answers each initiator through a hidden QP, which software
// never sees (emu/nic/port/steering.hpp). mlx5's wire protocol is not published, so this one only matches the
// documented behaviour.
#include "emu/nic/transport/ib/reliable_transport.hpp"

namespace verbatim::nic {
namespace {

class DcAddressing final : public Addressing {
 public:
  explicit DcAddressing(QpContext& qp) : qp_(qp) {}

  // An initiator finishes with one target before it connects to the next.
  bool select_destination(const SendWqe& wqe, bool is_oldest_request, fabric::Psn next_psn) override {
    if (is_connected_to(wqe)) return true;
    if (!is_oldest_request) return false;
    header_ = {.access_key = wqe.dc_key, .connection = qp_.next_dc_connection(), .first_psn = next_psn};
    return qp_.set_destination(wqe.path, wqe.remote_qp);
  }

  void add_header(const SendWqe& /*wqe*/, fabric::RdmaHeaders& request) const override {
    // Requests and CNPs carry the same header.
    add_cnp_header(request);
  }

  // The target needs the header to find the hidden QP that a CNP is for.
  void add_cnp_header(fabric::RdmaHeaders& cnp) const override {
    cnp.source_qp = qp_.number();
    cnp.dc = header_;
  }

  aeth::Syndrome check_header(const fabric::RdmaHeaders& request, std::uint32_t& /*pd*/) override {
    return request.dc.access_key == qp_.spec().dc_key ? aeth::kAck : aeth::kNakRemoteAccess;
  }

 private:
  bool is_connected_to(const SendWqe& wqe) const {
    return header_.connection != 0 && header_.access_key == wqe.dc_key &&
           qp_.attributes().remote_qp == wqe.remote_qp &&
           qp_.route().destination == qp_.route_for(wqe.path).destination;
  }

  QpContext& qp_;
  fabric::DcHeader header_;  // of the current connection
};

}  // namespace

TransportKind dc_transport() {
  return {.service = fabric::Service::kDc,
          .is_reliable = true,
          .is_connectionless = true,
          .make = [](QpContext& qp) -> std::unique_ptr<Transport> {
            return std::make_unique<ReliableTransport>(qp, std::make_unique<DcAddressing>(qp));
          }};
}

}  // namespace verbatim::nic
