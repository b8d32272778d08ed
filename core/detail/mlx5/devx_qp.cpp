#include "core/detail/mlx5/devx_qp.hpp"

#include <algorithm>
#include <bit>

#include "core/detail/devices/check.hpp"
#include "core/detail/memory/pinning.hpp"
#include "core/detail/queue/path.hpp"
#include "device/detail/datagrams.hpp"

namespace gdaki::detail {
namespace {

using prm::Mailbox;

constexpr std::size_t kReplySize = 16;
constexpr std::uint64_t kMigrated = 3;

std::uint64_t log_of(std::size_t power) { return static_cast<std::uint64_t>(std::countr_zero(power)); }

}  // namespace

mlx5_wqe_av address_of(const Context& context, const std::array<std::uint8_t, 16>& gid, std::uint16_t lid,
                       std::uint8_t dscp) {
  ibv_ah_attr attributes = path_to(context, gid, lid, dscp);
  const auto handle =
      own(ibv_create_ah(context.pd.get(), &attributes), ibv_destroy_ah, "reach the peer's address");
  mlx5dv_ah vector{};
  mlx5dv_obj object{};
  object.ah = {handle.get(), &vector};
  check(mlx5dv_init_obj(&object, MLX5DV_OBJ_AH), "read the peer's MAC address");
  return *vector.av;
}

DevxQp::DevxQp(std::shared_ptr<Context> context, const QueueMemory& memory, std::uint32_t uar_page, Role role)
    : context_(std::move(context)) {
  constexpr std::uint64_t kNoReceiveQueue = 3;
  constexpr std::uint64_t kUnreliableDatagram = 2;
  const bool datagrams = role == Role::kDatagrams;
  const std::uint64_t log_stride = datagrams ? log_of(step::kDatagramSlots) : 0;
  const QueueLayout& layout = memory.layout;
  const bool receives = layout.receive_depth > 0;
  umem_ = pin_rings(*context_, memory.rings);
  send_cq_ = create_cq(layout.depth, layout.send_cqes(), layout.send_cq_record());
  receive_cq_ = receives ? create_cq(layout.receive_depth, layout.receive_cqes(), layout.receive_cq_record())
                         : send_cq_;
  qp_ = create(Mailbox()
                   .set(prm::kOpcode, prm::kCreateQp)
                   .set(prm::qp::kPmState, kMigrated)
                   .set(prm::qp::kPd, context_->pd_number)
                   .set(prm::qp::kUarPage, uar_page)
                   .set(prm::qp::kLogSqSize, log_of(layout.depth))
                   .set(prm::qp::kRqType, receives ? 0 : kNoReceiveQueue)
                   .set(prm::qp::kLogRqSize, receives ? log_of(layout.receive_depth) - log_stride : 0)
                   .set(prm::qp::kLogRqStride, log_stride)
                   .set(prm::qp::kSt, datagrams ? kUnreliableDatagram : 0)
                   .set(prm::qp::kCdMaster, role == Role::kWaiting ? 1 : 0)
                   .set(prm::qp::kCqnSnd, send_cq_.number)
                   .set(prm::qp::kCqnRcv, receive_cq_.number)
                   .set(prm::qp::kUmemValid, 1)
                   .set(prm::qp::kUmemId, umem_->umem_id)
                   .set(prm::qp::kDbrUmemValid, 1)
                   .set(prm::qp::kDbrUmemId, umem_->umem_id)
                   .set(prm::qp::kDbrAddr, layout.receive_record()),
               "create a QP");
  modify(Mailbox().set(prm::qp::kPmState, kMigrated).set(prm::qp::kQkey, datagrams ? step::kGroupQkey : 0),
         prm::kRst2InitQp, "initialize a QP");
}

DevxQp::Object DevxQp::create(const Mailbox& command, const char* action) const {
  Mailbox reply;
  return {own(mlx5dv_devx_obj_create(context_->verbs.get(), command.bytes.data(), command.bytes.size(),
                                     reply.bytes.data(), kReplySize),
              mlx5dv_devx_obj_destroy, action),
          reply.object_number()};
}

// No more CQEs than the depth are ever unread, so the consumer index need not be kept for the NIC.
DevxQp::Object DevxQp::create_cq(std::size_t depth, std::size_t cqes, std::size_t record) const {
  std::uint32_t event_queue = 0;
  check(mlx5dv_devx_query_eqn(context_->verbs.get(), 0, &event_queue), "find an event queue");
  return create(Mailbox()
                    .set(prm::kOpcode, prm::kCreateCq)
                    .set(prm::cq::kOverrunIgnore, 1)
                    .set(prm::cq::kLogSize, log_of(depth))
                    .set(prm::cq::kUarPage, context_->uar->page_id)
                    .set(prm::cq::kEqn, event_queue)
                    .set(prm::cq::kUmemValid, 1)
                    .set(prm::cq::kUmemId, umem_->umem_id)
                    .set(prm::cq::kUmemOffset, cqes)
                    .set(prm::cq::kDbrUmemValid, 1)
                    .set(prm::cq::kDbrUmemId, umem_->umem_id)
                    .set(prm::cq::kDbrAddr, record),
                "create a CQ");
}

void DevxQp::modify(Mailbox command, std::uint64_t opcode, const char* action) const {
  command.set(prm::kOpcode, opcode)
      .set(prm::kObjectNumber, qp_.number)
      .set(prm::qp::kVhcaPortNum, Context::kPort);
  Mailbox reply;
  check(mlx5dv_devx_obj_modify(qp_.handle.get(), command.bytes.data(), command.bytes.size(),
                               reply.bytes.data(), kReplySize),
        action);
}

Endpoint DevxQp::endpoint() const { return endpoint_of(*context_, qp_.number); }

void DevxQp::connect(const Endpoint& peer, const ConnectOptions& options) const {
  check_connectable(endpoint(), peer, options);
  constexpr std::uint64_t kAllRights = 0b111;
  constexpr std::uint64_t kRightsParameters = 0b1110;
  constexpr std::uint64_t kAtomicsUpTo8Bytes = 3;
  Mailbox path;
  if (peer.lid != 0) {
    path.set(prm::qp::kRemoteLid, peer.lid).set(prm::qp::kServiceLevel, options.dscp / 8);
  } else {
    path.set_bytes(prm::qp::kRemoteGid, peer.gid.data())
        .set_bytes(prm::qp::kRemoteMac, address_of(*context_, peer.gid, 0, options.dscp).rmac)
        .set(prm::qp::kSrcAddrIndex, context_->gid.gid_index)
        .set(prm::qp::kHopLimit, 255)
        .set(prm::qp::kDscp, options.dscp)
        .set(prm::qp::kUdpSport, udp_source_port(qp_.number, peer.qp));
  }
  modify(path.set(prm::kOptParamMask, kRightsParameters)
             .set(prm::qp::kMtu, log_of(std::min(peer.mtu, endpoint().mtu) / 128))
             .set(prm::qp::kLogMsgMax, log_of(kLargestMessage))
             .set(prm::qp::kRemoteQpn, peer.qp)
             .set(prm::qp::kLogRraMax, log_of(std::bit_floor(endpoint().reads)))
             .set(prm::qp::kRemoteRights, kAllRights)
             .set(prm::qp::kAtomicMode, kAtomicsUpTo8Bytes)
             .set(prm::qp::kMinRnrNak, kRnrAfter10Us),
         prm::kInit2RtrQp, "make a QP ready to receive (is it connected already?)");
  modify(Mailbox()
             .set(prm::qp::kLogSraMax, log_of(std::bit_floor(std::min(peer.reads, endpoint().reads))))
             .set(prm::qp::kAckTimeout, options.ack_timeout)
             .set(prm::qp::kRetryCount, options.retry_count)
             .set(prm::qp::kRnrRetry, options.rnr_retry),
         prm::kRtr2RtsQp, "make a QP ready to send");
}

void DevxQp::join(const std::array<std::uint8_t, 16>& group) {
  const std::uint64_t log_mtu = log_of(endpoint().mtu);
  modify(Mailbox().set(prm::qp::kMtu, log_mtu - log_of(128)).set(prm::qp::kLogMsgMax, log_mtu),
         prm::kInit2RtrQp, "make a QP ready to receive");
  modify({}, prm::kRtr2RtsQp, "make a QP ready to send");
  membership_ = create(Mailbox()
                           .set(prm::kOpcode, prm::kAttachToMcg)
                           .set(prm::kObjectNumber, qp_.number)
                           .set_bytes(prm::kMulticastGid, group.data()),
                       "join a multicast group");
}

}  // namespace gdaki::detail
