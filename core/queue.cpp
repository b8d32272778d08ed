#include "core/queue.hpp"

#include <algorithm>
#include <bit>
#include <vector>

#include "core/check.hpp"
#include "core/context.hpp"
#include "core/prm.hpp"
#include "device/format.hpp"

namespace gdaki {
namespace {

using detail::check;
using detail::Context;
using detail::kPageSize;
using detail::own;
using prm::Mailbox;

constexpr std::size_t kReplySize = 16;
constexpr std::uint64_t kLogReadsInFlight = 4;

QueueLayout layout_for(std::uint32_t depth) {
  if (depth < 2 || depth > 32768 || !std::has_single_bit(depth)) {
    throw Error("a queue's depth must be a power of two from 2 to 32768, not " + std::to_string(depth));
  }
  return {depth};
}

std::shared_ptr<mlx5dv_devx_obj> create(const Context& context, const Mailbox& command, std::uint32_t& number,
                                        const char* action, const std::shared_ptr<void>& needs) {
  Mailbox reply;
  auto object = own(mlx5dv_devx_obj_create(context.verbs.get(), command.bytes.data(), command.bytes.size(),
                                           reply.bytes.data(), kReplySize),
                    mlx5dv_devx_obj_destroy, action, needs);
  number = reply.object_number();
  return object;
}

void modify(mlx5dv_devx_obj* qp, const Mailbox& command, const char* action) {
  Mailbox reply;
  check(
      mlx5dv_devx_obj_modify(qp, command.bytes.data(), command.bytes.size(), reply.bytes.data(), kReplySize),
      action);
}

Mailbox transition(std::uint64_t opcode, std::uint32_t qp) {
  return Mailbox()
      .set(prm::kOpcode, opcode)
      .set(prm::kObjectNumber, qp)
      .set(prm::qp::kVhcaPortNum, Context::kPort);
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

Queue::Queue(const Device& device, Location location, std::uint32_t depth)
    : context_(device.context_),
      layout_(layout_for(depth)),
      memory_(device, location, layout_.size(kPageSize)) {
  umem_ =
      own(mlx5dv_devx_umem_reg(context_->verbs.get(), memory_.data(), memory_.size(), IBV_ACCESS_LOCAL_WRITE),
          mlx5dv_devx_umem_dereg, "register a queue's memory", memory_);
  create_cq();
  create_qp();
  std::vector<std::byte> image(memory_.size());
  format_queue(image.data(), memory_.data(), layout_, kPageSize, qp_number_, memory_.local().key,
               context_->doorbell(location));
  memory_.write(0, image.data(), image.size());
}

void Queue::create_cq() {
  std::uint32_t event_queue = 0;
  check(mlx5dv_devx_query_eqn(context_->verbs.get(), 0, &event_queue), "find an event queue");
  Mailbox command;
  // No more CQEs than the depth are ever unread, so the consumer index need not be kept for the NIC.
  command.set(prm::kOpcode, prm::kCreateCq)
      .set(prm::cq::kOverrunIgnore, 1)
      .set(prm::cq::kLogSize, static_cast<std::uint64_t>(std::countr_zero(layout_.depth)))
      .set(prm::cq::kUarPage, context_->uar->page_id)
      .set(prm::cq::kEqn, event_queue)
      .set(prm::cq::kUmemValid, 1)
      .set(prm::cq::kUmemId, umem_->umem_id)
      .set(prm::cq::kUmemOffset, layout_.cqes(kPageSize))
      .set(prm::cq::kDbrUmemValid, 1)
      .set(prm::cq::kDbrUmemId, umem_->umem_id)
      .set(prm::cq::kDbrAddr, layout_.cq_record());
  cq_ = create(*context_, command, cq_number_, "create a CQ", umem_);
}

void Queue::create_qp() {
  constexpr std::uint64_t kMigrated = 3;
  constexpr std::uint64_t kNoReceiveQueue = 3;
  Mailbox command;
  command.set(prm::kOpcode, prm::kCreateQp)
      .set(prm::qp::kPmState, kMigrated)
      .set(prm::qp::kPd, context_->pd_number)
      .set(prm::qp::kUarPage, context_->uar->page_id)
      .set(prm::qp::kLogSqSize, static_cast<std::uint64_t>(std::countr_zero(layout_.depth)))
      .set(prm::qp::kRqType, kNoReceiveQueue)
      .set(prm::qp::kCqnSnd, cq_number_)
      .set(prm::qp::kCqnRcv, cq_number_)
      .set(prm::qp::kUmemValid, 1)
      .set(prm::qp::kUmemId, umem_->umem_id)
      .set(prm::qp::kDbrUmemValid, 1)
      .set(prm::qp::kDbrUmemId, umem_->umem_id)
      .set(prm::qp::kDbrAddr, layout_.records());
  qp_ = create(*context_, command, qp_number_, "create a QP", cq_);
  modify(qp_.get(), transition(prm::kRst2InitQp, qp_number_).set(prm::qp::kPmState, kMigrated),
         "initialize a QP");
}

Endpoint Queue::endpoint() const {
  return {std::to_array(context_->gid.gid.raw), qp_number_, 128U << context_->mtu};
}

void Queue::connect(const Endpoint& peer, const ConnectOptions& options) {
  if (options.dscp > 63 || options.ack_timeout > 31 || options.retry_count > 7) {
    throw Error("cannot connect: dscp is at most 63, ack_timeout 31 and retry_count 7");
  }
  constexpr std::uint64_t kAllRights = 0b111;
  constexpr std::uint64_t kRightsParameters = 0b1110;
  constexpr std::uint64_t kAtomicsUpTo8Bytes = 3;
  const auto mtu = static_cast<std::uint64_t>(std::countr_zero(std::min(peer.mtu, endpoint().mtu) / 128));
  modify(qp_.get(),
         transition(prm::kInit2RtrQp, qp_number_)
             .set(prm::kOptParamMask, kRightsParameters)
             .set(prm::qp::kMtu, mtu)
             .set(prm::qp::kLogMsgMax, 30)
             .set(prm::qp::kRemoteQpn, peer.qp)
             .set_bytes(prm::qp::kRemoteGid, peer.gid.data())
             .set_bytes(prm::qp::kRemoteMac, resolve_mac(*context_, peer).data())
             .set(prm::qp::kSrcAddrIndex, context_->gid.gid_index)
             .set(prm::qp::kHopLimit, 255)
             .set(prm::qp::kDscp, options.dscp)
             .set(prm::qp::kUdpSport, udp_source_port(qp_number_, peer.qp))
             .set(prm::qp::kLogRraMax, kLogReadsInFlight)
             .set(prm::qp::kRemoteRights, kAllRights)
             .set(prm::qp::kAtomicMode, kAtomicsUpTo8Bytes)
             .set(prm::qp::kMinRnrNak, 12),
         "make a QP ready to receive (is it connected already?)");
  modify(qp_.get(),
         transition(prm::kRtr2RtsQp, qp_number_)
             .set(prm::qp::kLogSraMax, kLogReadsInFlight)
             .set(prm::qp::kAckTimeout, options.ack_timeout)
             .set(prm::qp::kRetryCount, options.retry_count)
             .set(prm::qp::kRnrRetry, 7),
         "make a QP ready to send");
}

QueuePair* Queue::handle() const { return reinterpret_cast<QueuePair*>(memory_.data() + layout_.state()); }

}  // namespace gdaki
