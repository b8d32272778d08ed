#include "core/devx_qp.hpp"

#include <netinet/in.h>

#include <algorithm>
#include <bit>

#include "core/check.hpp"

namespace gdaki::detail {
namespace {

using prm::Mailbox;

constexpr std::size_t kReplySize = 16;
constexpr std::uint64_t kLogReadsInFlight = 4;
constexpr std::uint64_t kMigrated = 3;

std::uint64_t log_of(std::size_t power) { return static_cast<std::uint64_t>(std::countr_zero(power)); }

bool is_ipv4(const Endpoint& endpoint) {
  const auto address = std::bit_cast<in6_addr>(endpoint.gid);
  return IN6_IS_ADDR_V4MAPPED(&address);
}

// DEVX leaves neighbour resolution to the caller; creating an address handle makes the kernel do it.
std::array<std::uint8_t, 6> resolve_mac(const Context& context, const Endpoint& peer) {
  ibv_ah_attr attributes{};
  attributes.is_global = 1;
  attributes.port_num = Context::kPort;
  attributes.grh.sgid_index = static_cast<std::uint8_t>(context.gid.gid_index);
  attributes.grh.hop_limit = 255;
  std::ranges::copy(peer.gid, attributes.grh.dgid.raw);
  const auto handle =
      own(ibv_create_ah(context.pd.get(), &attributes), ibv_destroy_ah, "reach the peer's address");
  mlx5dv_ah vector{};
  mlx5dv_obj object{};
  object.ah = {handle.get(), &vector};
  check(mlx5dv_init_obj(&object, MLX5DV_OBJ_AH), "read the peer's MAC address");
  return std::to_array(vector.av->rmac);
}

}  // namespace

DevxQp::DevxQp(std::shared_ptr<Context> context, const QueueMemory& memory, std::uint32_t uar_page,
               bool waits)
    : context_(std::move(context)) {
  constexpr std::uint64_t kNoReceiveQueue = 3;
  const QueueLayout& layout = memory.layout;
  const bool receives = layout.receive_depth > 0;
  umem_ = own(mlx5dv_devx_umem_reg(context_->verbs.get(), memory.rings.data(), memory.rings.size(),
                                   IBV_ACCESS_LOCAL_WRITE),
              mlx5dv_devx_umem_dereg, "register a queue's memory");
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
                   .set(prm::qp::kLogRqSize, receives ? log_of(layout.receive_depth) : 0)
                   .set(prm::qp::kCdMaster, waits ? 1 : 0)
                   .set(prm::qp::kCqnSnd, send_cq_.number)
                   .set(prm::qp::kCqnRcv, receive_cq_.number)
                   .set(prm::qp::kUmemValid, 1)
                   .set(prm::qp::kUmemId, umem_->umem_id)
                   .set(prm::qp::kDbrUmemValid, 1)
                   .set(prm::qp::kDbrUmemId, umem_->umem_id)
                   .set(prm::qp::kDbrAddr, layout.receive_record()),
               "create a QP");
  modify(Mailbox().set(prm::qp::kPmState, kMigrated), prm::kRst2InitQp, "initialize a QP");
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

Endpoint DevxQp::endpoint() const {
  return {std::to_array(context_->gid.gid.raw), qp_.number, 128U << context_->mtu, context_->lid};
}

void DevxQp::connect(const Endpoint& peer, const ConnectOptions& options) const {
  if (options.dscp > 63 || options.ack_timeout > 31 || options.retry_count > 7 || options.rnr_retry > 7)
    throw Error("cannot connect: dscp is at most 63, ack_timeout 31, and retry_count and rnr_retry 7");
  if ((peer.lid != 0) != (context_->lid != 0))
    throw Error("cannot connect: one port is InfiniBand and the other RoCE");
  if (is_ipv4(peer) != is_ipv4(endpoint()))
    throw Error("cannot connect: only one of the two ports has an IPv4 address. Give both one");
  constexpr std::uint64_t kAllRights = 0b111;
  constexpr std::uint64_t kRightsParameters = 0b1110;
  constexpr std::uint64_t kAtomicsUpTo8Bytes = 3;
  constexpr std::uint64_t kRnrAfter10Us = 1;
  Mailbox path;
  if (peer.lid != 0) {
    path.set(prm::qp::kRemoteLid, peer.lid).set(prm::qp::kServiceLevel, options.dscp / 8);
  } else {
    path.set_bytes(prm::qp::kRemoteGid, peer.gid.data())
        .set_bytes(prm::qp::kRemoteMac, resolve_mac(*context_, peer).data())
        .set(prm::qp::kSrcAddrIndex, context_->gid.gid_index)
        .set(prm::qp::kHopLimit, 255)
        .set(prm::qp::kDscp, options.dscp)
        .set(prm::qp::kUdpSport, udp_source_port(qp_.number, peer.qp));
  }
  modify(path.set(prm::kOptParamMask, kRightsParameters)
             .set(prm::qp::kMtu, log_of(std::min(peer.mtu, endpoint().mtu) / 128))
             .set(prm::qp::kLogMsgMax, log_of(kLargestMessage))
             .set(prm::qp::kRemoteQpn, peer.qp)
             .set(prm::qp::kLogRraMax, kLogReadsInFlight)
             .set(prm::qp::kRemoteRights, kAllRights)
             .set(prm::qp::kAtomicMode, kAtomicsUpTo8Bytes)
             .set(prm::qp::kMinRnrNak, kRnrAfter10Us),
         prm::kInit2RtrQp, "make a QP ready to receive (is it connected already?)");
  modify(Mailbox()
             .set(prm::qp::kLogSraMax, kLogReadsInFlight)
             .set(prm::qp::kAckTimeout, options.ack_timeout)
             .set(prm::qp::kRetryCount, options.retry_count)
             .set(prm::qp::kRnrRetry, options.rnr_retry),
         prm::kRtr2RtsQp, "make a QP ready to send");
}

}  // namespace gdaki::detail
