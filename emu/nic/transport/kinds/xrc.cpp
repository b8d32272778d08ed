// The extended reliable connection service (XRC): InfiniBand specification, volume 1, section 9.7.9. It is
// RC, except that each request names the SRQ that will receive it.
#include "emu/nic/queues/shared_receive_queue.hpp"
#include "emu/nic/transport/ib/reliable_transport.hpp"

namespace verbatim::nic {
namespace {

class XrcAddressing final : public Addressing {
 public:
  explicit XrcAddressing(QpContext& qp) : qp_(qp) {}

  void add_header(const SendWqe& wqe, fabric::RdmaHeaders& request) const override {
    request.xrc_srq = wqe.xrc_srq;
  }

  // The SRQ must be in the QP's XRC domain, and it brings its own protection domain.
  aeth::Syndrome check_header(const fabric::RdmaHeaders& request, std::uint32_t& pd) override {
    const SharedReceiveQueue* srq = qp_.find_srq(request.xrc_srq);
    if (srq == nullptr || srq->spec().xrcd == 0 || srq->spec().xrcd != qp_.spec().xrcd)
      return aeth::kNakInvalidRequest;
    qp_.receive_queue().select_srq(request.xrc_srq);
    pd = srq->spec().pd;
    return aeth::kAck;
  }

 private:
  QpContext& qp_;
};

}  // namespace

TransportKind xrc_transport() {
  return {.service = fabric::Service::kXrc,
          .is_reliable = true,
          .make = [](QpContext& qp) -> std::unique_ptr<Transport> {
            return std::make_unique<ReliableTransport>(qp, std::make_unique<XrcAddressing>(qp));
          }};
}

}  // namespace verbatim::nic
