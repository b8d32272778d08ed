// The unreliable datagram service (UD): InfiniBand specification, volume 1, section 9.8.3. It has no
// congestion control.
#include "emu/nic/transport/ib/unreliable_requester.hpp"
#include "emu/nic/transport/ib/unreliable_responder.hpp"

namespace verbatim::nic {
namespace {

class UdAddressing final : public Addressing {
 public:
  explicit UdAddressing(QpContext& qp) : qp_(qp) {}

  bool select_destination(const SendWqe& wqe, bool /*is_oldest_request*/, fabric::Psn /*next_psn*/) override {
    return qp_.set_destination(wqe.path, wqe.remote_qp);
  }

  void add_header(const SendWqe& wqe, fabric::RdmaHeaders& request) const override {
    // A Q_Key with its top bit set stands for the QP's own.
    constexpr std::uint32_t kUseOwnQkey = 1U << 31;
    request.qkey = (wqe.qkey & kUseOwnQkey) != 0 ? qp_.attributes().qkey : wqe.qkey;
    request.source_qp = qp_.number();
  }

 private:
  QpContext& qp_;
};

class UdTransport final : public Transport {
 public:
  explicit UdTransport(QpContext& qp)
      : qp_(qp), addressing_(qp), requester_(qp, &addressing_), responder_(qp) {}

  fabric::Packet* next_packet() override { return requester_.next_packet(); }
  void receive(const fabric::Packet& packet) override {
    const fabric::RdmaHeaders& headers = packet.rdma();
    if (headers.service == fabric::Service::kUd && headers.qkey == qp_.attributes().qkey)
      responder_.receive(packet);
  }
  void flush_sends() override { requester_.flush(); }

 private:
  QpContext& qp_;
  UdAddressing addressing_;
  UnreliableRequester requester_;
  UnreliableResponder responder_;
};

}  // namespace

TransportKind ud_transport() {
  return {
      .service = fabric::Service::kUd,
      .is_connectionless = true,
      .is_datagram = true,
      .make = [](QpContext& qp) -> std::unique_ptr<Transport> { return std::make_unique<UdTransport>(qp); }};
}

}  // namespace verbatim::nic
