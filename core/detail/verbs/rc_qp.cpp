#include <bit>

#include "core/detail/queue/path.hpp"
#include "core/detail/queue/plain_qp.hpp"
#include "core/detail/verbs/verbs_qp.hpp"

namespace gdaki::detail {
namespace {

// On InfiniBand and RoCE the device does it all.
class RcQp final : public VerbsQp {
 public:
  RcQp(std::shared_ptr<Context> context, std::uint32_t sends, std::uint32_t receives)
      : VerbsQp(*context, sends, receives),
        context_(std::move(context)),
        qp_(*context_, this->sends(), this->receives()) {}

  Endpoint endpoint() const override { return endpoint_of(*context_, qp_.number()); }
  void connect(const Endpoint& peer, const ConnectOptions& options) override;
  void fail() override { qp_.fail(); }
  bool post(ibv_send_wr request, ibv_sge data) override { return qp_.post(request, data); }
  bool post(ibv_recv_wr request, ibv_sge data) override { return qp_.post(request, data); }
  std::optional<ibv_wc> poll() override { return qp_.poll(); }

 private:
  std::shared_ptr<Context> context_;
  PlainQp qp_;
};

void RcQp::connect(const Endpoint& peer, const ConnectOptions& options) {
  const Endpoint own = endpoint();
  check_connectable(own, peer, options);
  ibv_qp_attr state{};
  state.qp_state = IBV_QPS_RTR;
  state.ah_attr = path_to(*context_, peer.gid, static_cast<std::uint16_t>(peer.lid), options.dscp);
  state.ah_attr.is_global = peer.lid == 0 ? 1 : 0;
  state.path_mtu = static_cast<ibv_mtu>(std::countr_zero(std::min(peer.mtu, own.mtu) / 128));
  state.dest_qp_num = peer.qp;
  state.max_dest_rd_atomic = static_cast<std::uint8_t>(own.reads);
  state.min_rnr_timer = kRnrAfter10Us;
  qp_.modify(state,
             IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
             "make a QP ready to receive (is it connected already?)");
  state.qp_state = IBV_QPS_RTS;
  state.timeout = options.ack_timeout;
  state.retry_cnt = options.retry_count;
  state.rnr_retry = options.rnr_retry;
  state.max_rd_atomic = static_cast<std::uint8_t>(
      std::min({peer.reads, own.reads, static_cast<std::uint32_t>(context_->limits.max_qp_init_rd_atom)}));
  qp_.modify(state,
             IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                 IBV_QP_MAX_QP_RD_ATOMIC,
             "make a QP ready to send");
}

}  // namespace

std::unique_ptr<VerbsQp> rc_qp(std::shared_ptr<Context> context, std::uint32_t sends,
                               std::uint32_t receives) {
  return std::make_unique<RcQp>(std::move(context), sends, receives);
}

}  // namespace gdaki::detail
