// The VerbsQp for InfiniBand and RoCE devices, which provide RC QPs themselves and so need no emulation.
#include "core/detail/queue/path.hpp"
#include "core/detail/verbs/basic_qp.hpp"
#include "core/detail/verbs/verbs_qp.hpp"

namespace gdaki::detail {
namespace {

class RcQp final : public VerbsQp {
 public:
  RcQp(std::shared_ptr<DeviceContext> context, std::uint32_t wanted_sends, std::uint32_t wanted_receives)
      : VerbsQp(*context, wanted_sends, wanted_receives),
        context_(std::move(context)),
        qp_(*context_, max_sends(), max_receives()) {}

  Endpoint endpoint() const override { return make_endpoint(*context_, qp_.number()); }
  void connect(const Endpoint& peer, const ConnectOptions& options) override;
  void move_to_error() override { qp_.move_to_error(); }
  bool post_send(ibv_send_wr request, ibv_sge data) override { return qp_.post_send(request, data); }
  bool post_receive(std::uint64_t wr_id, ibv_sge buffer) override { return qp_.post_receive(wr_id, buffer); }
  std::optional<ibv_wc> poll() override { return qp_.poll(); }

 private:
  std::shared_ptr<DeviceContext> context_;
  BasicQp qp_;
};

void RcQp::connect(const Endpoint& peer, const ConnectOptions& options) {
  const Endpoint local = endpoint();
  check_connectable(local, peer, options);

  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_RTR;
  attributes.ah_attr = make_ah_attr(*context_, peer.gid, static_cast<std::uint16_t>(peer.lid), options.dscp);
  attributes.ah_attr.is_global = peer.lid == 0 ? 1 : 0;  // InfiniBand routes by LID, without a GRH.
  attributes.path_mtu = static_cast<ibv_mtu>(encode_mtu(std::min(peer.mtu, local.mtu)));
  attributes.dest_qp_num = peer.qp;
  attributes.max_dest_rd_atomic = static_cast<std::uint8_t>(local.reads);
  attributes.min_rnr_timer = kRnrTimer10Us;
  constexpr int kRtrMask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  qp_.modify(attributes, kRtrMask, "make a QP ready to receive (is it connected already?)");

  const auto device_max_reads = static_cast<std::uint32_t>(context_->limits.max_qp_init_rd_atom);
  attributes.qp_state = IBV_QPS_RTS;
  attributes.timeout = options.ack_timeout;
  attributes.retry_cnt = options.retry_count;
  attributes.rnr_retry = options.rnr_retry;
  attributes.max_rd_atomic = static_cast<std::uint8_t>(std::min({peer.reads, local.reads, device_max_reads}));
  constexpr int kRtsMask = IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                           IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC;
  qp_.modify(attributes, kRtsMask, "make a QP ready to send");
}

}  // namespace

std::unique_ptr<VerbsQp> make_rc_qp(std::shared_ptr<DeviceContext> context, std::uint32_t wanted_sends,
                                    std::uint32_t wanted_receives) {
  return std::make_unique<RcQp>(std::move(context), wanted_sends, wanted_receives);
}

}  // namespace gdaki::detail
