#include "core/detail/mlx5/devx_qp.hpp"

#include <algorithm>
#include <bit>

#include "core/detail/devices/rdma_errors.hpp"
#include "core/detail/memory/registration.hpp"
#include "core/detail/queue/path.hpp"
#include "device/detail/switch_reduction.hpp"

namespace gdaki::detail {
namespace {

using prm::Mailbox;

constexpr std::size_t kReplyBytes = 16;  // The size of the reply to each command that this file sends.

std::uint64_t log2_of(std::size_t power_of_two) {
  return static_cast<std::uint64_t>(std::countr_zero(power_of_two));
}

}  // namespace

mlx5_wqe_av resolve_address_vector(const DeviceContext& context, const Gid& gid, std::uint16_t lid,
                                   std::uint8_t dscp) {
  ibv_ah_attr attributes = make_ah_attr(context, gid, lid, dscp);
  const auto handle =
      own_or_throw(ibv_create_ah(context.pd.get(), &attributes), ibv_destroy_ah, "reach the peer's address");
  mlx5dv_ah mlx5_handle{};
  mlx5dv_obj object{};
  object.ah = {.in = handle.get(), .out = &mlx5_handle};
  throw_on_error(mlx5dv_init_obj(&object, MLX5DV_OBJ_AH), "read the peer's MAC address");
  return *mlx5_handle.av;
}

DevxQp::DevxQp(std::shared_ptr<DeviceContext> context, const QueueMemory& memory, std::uint32_t uar_page,
               Type type)
    : context_(std::move(context)) {
  const QueueLayout& layout = memory.layout;
  const bool is_ud = type == Type::kUd;
  const bool has_receives = layout.receive_depth > 0;
  // The stride is the size of a receive WQE, in segments. A UD receive has one segment for the network header
  // and one for the data.
  const std::uint64_t log_stride = is_ud ? log2_of(step::kDatagramSlots) : 0;

  umem_ = register_rings(*context_, memory.rings);
  send_cq_ = create_cq(layout.depth, layout.send_cqes_offset(), layout.send_cq_record_offset());
  receive_cq_ = has_receives ? create_cq(layout.receive_depth, layout.receive_cqes_offset(),
                                         layout.receive_cq_record_offset())
                             : send_cq_;

  Mailbox create;
  create.set(prm::kOpcode, prm::kCreateQp)
      .set(prm::qp::kPmState, prm::qp::kPmStateMigrated)
      .set(prm::qp::kPd, context_->pd_number)
      .set(prm::qp::kUarPage, uar_page)
      .set(prm::qp::kLogSqSize, log2_of(layout.depth))
      .set(prm::qp::kRqType, has_receives ? prm::qp::kRqTypeRegular : prm::qp::kRqTypeNone)
      .set(prm::qp::kLogRqSize, has_receives ? log2_of(layout.receive_depth) - log_stride : 0)
      .set(prm::qp::kLogRqStride, log_stride)
      .set(prm::qp::kSt, is_ud ? prm::qp::kStUd : prm::qp::kStRc)
      .set(prm::qp::kCdMaster, type == Type::kRcWithWait ? 1 : 0)
      .set(prm::qp::kCqnSnd, send_cq_.number)
      .set(prm::qp::kCqnRcv, receive_cq_.number)
      .set(prm::qp::kUmemValid, 1)
      .set(prm::qp::kUmemId, umem_->umem_id)
      .set(prm::qp::kDbrUmemValid, 1)
      .set(prm::qp::kDbrUmemId, umem_->umem_id)
      .set(prm::qp::kDbrAddr, layout.receive_record_offset());
  qp_ = create_object(create, "create a QP");

  Mailbox to_init;
  to_init.set(prm::qp::kPmState, prm::qp::kPmStateMigrated).set(prm::qp::kQkey, is_ud ? step::kGroupQkey : 0);
  modify_qp(to_init, prm::kRst2InitQp, "initialize a QP");
}

DevxQp::Object DevxQp::create_object(const Mailbox& command, const char* action) const {
  Mailbox reply;
  mlx5dv_devx_obj* const object = mlx5dv_devx_obj_create(
      context_->verbs.get(), command.bytes.data(), command.bytes.size(), reply.bytes.data(), kReplyBytes);
  return {.handle = own_or_throw(object, mlx5dv_devx_obj_destroy, action), .number = reply.object_number()};
}

// A queue never has more unread CQEs than its depth. So the CQ ignores overruns, and the datapath need not
// update the consumer index.
DevxQp::Object DevxQp::create_cq(std::size_t depth, std::size_t cqes_offset,
                                 std::size_t record_offset) const {
  std::uint32_t event_queue = 0;
  throw_on_error(mlx5dv_devx_query_eqn(context_->verbs.get(), /*vector=*/0, &event_queue),
                 "find an event queue");
  Mailbox create;
  create.set(prm::kOpcode, prm::kCreateCq)
      .set(prm::cq::kOverrunIgnore, 1)
      .set(prm::cq::kLogSize, log2_of(depth))
      .set(prm::cq::kUarPage, context_->uar->page_id)
      .set(prm::cq::kEqn, event_queue)
      .set(prm::cq::kUmemValid, 1)
      .set(prm::cq::kUmemId, umem_->umem_id)
      .set(prm::cq::kUmemOffset, cqes_offset)
      .set(prm::cq::kDbrUmemValid, 1)
      .set(prm::cq::kDbrUmemId, umem_->umem_id)
      .set(prm::cq::kDbrAddr, record_offset);
  return create_object(create, "create a CQ");
}

void DevxQp::modify_qp(Mailbox command, std::uint64_t opcode, const char* action) const {
  command.set(prm::kOpcode, opcode)
      .set(prm::kObjectNumber, qp_.number)
      .set(prm::qp::kVhcaPortNum, DeviceContext::kPort);
  Mailbox reply;
  throw_on_error(mlx5dv_devx_obj_modify(qp_.handle.get(), command.bytes.data(), command.bytes.size(),
                                        reply.bytes.data(), kReplyBytes),
                 action);
}

Endpoint DevxQp::endpoint() const { return make_endpoint(*context_, qp_.number); }

void DevxQp::connect(const Endpoint& peer, const ConnectOptions& options) const {
  const Endpoint local = endpoint();
  check_connectable(local, peer, options);

  Mailbox to_rtr;
  // Only an InfiniBand port has a LID. The other branch is for RoCE.
  if (peer.lid != 0) {
    to_rtr.set(prm::qp::kRemoteLid, peer.lid).set(prm::qp::kServiceLevel, service_level_of(options.dscp));
  } else {
    const mlx5_wqe_av address = resolve_address_vector(*context_, peer.gid, /*lid=*/0, options.dscp);
    to_rtr.set_bytes(prm::qp::kRemoteGid, peer.gid.data())
        .set_bytes(prm::qp::kRemoteMac, address.rmac)
        .set(prm::qp::kSrcAddrIndex, context_->gid.gid_index)
        .set(prm::qp::kHopLimit, kMaxHopLimit)
        .set(prm::qp::kDscp, options.dscp)
        .set(prm::qp::kUdpSport, udp_source_port(qp_.number, peer.qp));
  }
  to_rtr.set(prm::kOptParamMask, prm::qp::kOptParamRemoteRights)
      .set(prm::qp::kMtu, encode_mtu(std::min(peer.mtu, local.mtu)))
      .set(prm::qp::kLogMsgMax, log2_of(kMaxMessageBytes))
      .set(prm::qp::kRemoteQpn, peer.qp)
      .set(prm::qp::kLogRraMax, log2_of(std::bit_floor(local.reads)))
      .set(prm::qp::kRemoteRights, prm::qp::kAllRemoteRights)
      .set(prm::qp::kAtomicMode, prm::qp::kAtomicModeUpTo8Bytes)
      .set(prm::qp::kMinRnrNak, kRnrTimer10Us);
  modify_qp(to_rtr, prm::kInit2RtrQp, "make a QP ready to receive (is it connected already?)");

  Mailbox to_rts;
  to_rts.set(prm::qp::kLogSraMax, log2_of(std::bit_floor(std::min(peer.reads, local.reads))))
      .set(prm::qp::kAckTimeout, options.ack_timeout)
      .set(prm::qp::kRetryCount, options.retry_count)
      .set(prm::qp::kRnrRetry, options.rnr_retry);
  modify_qp(to_rts, prm::kRtr2RtsQp, "make a QP ready to send");
}

void DevxQp::join_multicast_group(const Gid& group) {
  const std::uint32_t mtu_bytes = endpoint().mtu;
  Mailbox to_rtr;
  to_rtr.set(prm::qp::kMtu, encode_mtu(mtu_bytes)).set(prm::qp::kLogMsgMax, log2_of(mtu_bytes));
  modify_qp(to_rtr, prm::kInit2RtrQp, "make a QP ready to receive");
  modify_qp(Mailbox{}, prm::kRtr2RtsQp, "make a QP ready to send");

  Mailbox attach;
  attach.set(prm::kOpcode, prm::kAttachToMcg)
      .set(prm::kObjectNumber, qp_.number)
      .set_bytes(prm::kMulticastGid, group.data());
  multicast_attachment_ = create_object(attach, "join a multicast group");
}

}  // namespace gdaki::detail
