#include "emu/nic/queues/completion_queue.hpp"

#include <endian.h>
#include <infiniband/mlx5dv.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstring>

#include "emu/fabric/packet/rdma_headers.hpp"

namespace verbatim::nic {
namespace {

// A CQ's doorbell record, big-endian.
struct CqRecord {
  std::uint32_t consumer_index;
  // Written when software arms the CQ. It has two bits that count the events that software has taken, then
  // the kind of event that software wants, and in the low 24 bits the consumer index.
  std::uint32_t arming;
};
constexpr unsigned kArmSequenceShift = 28;
constexpr std::uint32_t kArmSequences = 4;

struct SyndromeInfo {
  Syndrome syndrome;
  std::string_view name;
  std::uint8_t vendor_code;  // as reported from ConnectX-6 cards; 0 where no value is published
};

constexpr std::array<SyndromeInfo, 13> kSyndromes{{
    {Syndrome::kNone, "success", 0},
    {Syndrome::kLocalLength, "loc_len_err", 0},
    {Syndrome::kLocalQpOperation, "loc_qp_op_err", 0},
    {Syndrome::kLocalProtection, "loc_prot_err", 0x52},
    {Syndrome::kFlushed, "wr_flush_err", 0xf9},
    {Syndrome::kWindowBind, "mw_bind_err", 0},
    {Syndrome::kBadResponse, "bad_resp_err", 0},
    {Syndrome::kLocalAccess, "loc_access_err", 0},
    {Syndrome::kRemoteInvalidRequest, "rem_inv_req_err", 0x8a},
    {Syndrome::kRemoteAccess, "rem_access_err", 0x88},
    {Syndrome::kRemoteOperation, "rem_op_err", 0x89},
    {Syndrome::kRetriesExceeded, "retry_exc_err", 0x81},
    {Syndrome::kRnrRetriesExceeded, "rnr_retry_exc_err", 0x87},
}};

const SyndromeInfo& find_syndrome(Syndrome syndrome) {
  for (const SyndromeInfo& entry : kSyndromes) {
    if (entry.syndrome == syndrome) return entry;
  }
  return kSyndromes.front();
}

using CqeBytes = std::array<std::byte, sizeof(mlx5_cqe64)>;

// On RoCE, the CQE's field for the service level gives the framing instead.
std::uint32_t service_level_field(const Completion& completion) {
  constexpr std::uint32_t kUdp = 8;
  if (completion.framing == fabric::Framing::kRoceV2Ipv4) return kUdp | MLX5_CQE_L3_HDR_TYPE_IPV4;
  if (completion.framing == fabric::Framing::kRoceV2Ipv6) return kUdp | MLX5_CQE_L3_HDR_TYPE_IPV6;
  return completion.service_level;
}

CqeBytes encode_cqe(const Completion& completion, bool owner_bit, Time now) {
  constexpr std::uint32_t kSolicitedBit = 2;
  constexpr std::uint32_t kHasGrhBit = 1U << 28;
  mlx5_cqe64 cqe{};
  cqe.srqn_uidx = htobe32(completion.user_index);
  cqe.sop_drop_qpn = htobe32(static_cast<std::uint32_t>(completion.wqe_opcode) << 24 | completion.qp);
  cqe.wqe_counter = htobe16(completion.index.value());
  cqe.op_own = static_cast<std::uint8_t>(static_cast<unsigned>(completion.opcode) << 4 |
                                         (completion.solicited ? kSolicitedBit : 0) |
                                         (owner_bit ? MLX5_CQE_OWNER_MASK : 0));
  if (completion.syndrome != Syndrome::kNone) {
    auto error = std::bit_cast<mlx5_err_cqe>(cqe);
    error.syndrome = static_cast<std::uint8_t>(completion.syndrome);
    error.vendor_err_synd = find_syndrome(completion.syndrome).vendor_code;
    return std::bit_cast<CqeBytes>(error);
  }
  cqe.flags_rqpn = htobe32((completion.has_route_header ? kHasGrhBit : 0) |
                           service_level_field(completion) << 24 | completion.remote_qp);
  cqe.slid = htobe16(completion.source_lid);
  cqe.imm_inval_pkey = completion.opcode == CqeOpcode::kSendInvalidate ? htobe32(completion.invalidated_key)
                                                                       : completion.immediate;
  cqe.byte_cnt = htobe32(completion.bytes);
  cqe.timestamp = htobe64(static_cast<std::uint64_t>(now / 1ns));
  return std::bit_cast<CqeBytes>(cqe);
}

}  // namespace

std::string_view name(Syndrome syndrome) { return find_syndrome(syndrome).name; }

CompletionQueue::CompletionQueue(std::uint32_t number, const CqSpec& spec) : number_(number), spec_(spec) {
  require(std::has_single_bit(spec.entries) && spec.entries <= kMaxCqes, EINVAL, "bad CQ size");
  require(spec.cqe_size == kCqeBytes || spec.cqe_size == 2 * kCqeBytes, EINVAL, "bad CQE size");
  const std::uint64_t ring_bytes = std::uint64_t{spec.collapsed ? 1 : spec.entries} * spec.cqe_size;
  require(spec.space->is_accessible(spec.ring, ring_bytes) &&
              spec.space->is_accessible(spec.doorbell_record, sizeof(CqRecord)),
          EFAULT, "the CQ's memory is not mapped");
  if (spec.notifies) enable_notification();
}

// Software arms a CQ by writing its doorbell record and ringing a doorbell. This NIC reads only the record,
// because a process may overwrite its store to the doorbell page before the simulator sees it. A first arming
// may store 0, so a zeroed record would look armed. The record therefore starts with a sequence number that
// no first arming has.
void CompletionQueue::enable_notification() {
  const std::uint32_t stale_arming = htobe32((kArmSequences - 1) << kArmSequenceShift);
  require(spec_.space->store(spec_.doorbell_record + offsetof(CqRecord, arming), stale_arming), EFAULT,
          "the CQ's record cannot be written");
  spec_.notifies = true;
}

// The number of CQEs written from this index on. Only its low 24 bits count, so `CqRecord::arming` may be
// passed.
std::uint32_t CompletionQueue::cqes_after(std::uint32_t consumer_index) const {
  return (produced_ - consumer_index) & fabric::k24Bits;
}

// Programs arm the CQ again before they poll it. Hardware may answer that with a second event for the CQE
// that it has just announced, but that event arrives only after an interrupt's delay. Here it would arrive at
// once and then find the CQ empty, which perftest does not survive. So a CQE raises a second event only if
// software has since polled the CQ and left that CQE in it. Until software has polled, the decision is open,
// and this returns true.
bool CompletionQueue::notify_if_armed() {
  CqRecord record{};
  if (!spec_.notifies || !spec_.space->load(spec_.doorbell_record, record, nic_actor())) return false;
  const std::uint32_t consumed = be32toh(record.consumer_index);
  const std::uint32_t arming = be32toh(record.arming);
  const bool is_armed = (arming >> kArmSequenceShift) % kArmSequences == event_count_ % kArmSequences;
  const bool wants_only_solicited = (arming & MLX5_CQ_DB_REQ_NOT_SOL) != 0;
  if (!is_armed || cqes_after(arming) <= (wants_only_solicited ? cqes_since_solicited_ : 0)) return false;
  if (const bool are_all_announced = event_count_ > 0 && produced_ == produced_at_last_event_;
      are_all_announced) {
    if (cqes_after(consumed) == 0) return false;
    if (consumed == consumed_at_last_event_) return true;
  }
  ++event_count_;
  produced_at_last_event_ = produced_;
  consumed_at_last_event_ = consumed;
  spec_.events->completion_event(number_);
  return false;
}

// Reads the consumer index only when the ring seems full.
bool CompletionQueue::has_room() {
  if (spec_.ignore_overrun || cqes_after(consumed_) < spec_.entries) return true;
  std::uint32_t consumer_index = 0;
  if (!spec_.space->load(spec_.doorbell_record, consumer_index, nic_actor())) return false;
  consumed_ = be32toh(consumer_index);
  return cqes_after(consumed_) < spec_.entries;
}

// The old ring ends with a resize CQE. Software then copies the unpolled CQEs to the new ring, each one place
// higher.
void CompletionQueue::resize(Address ring, std::uint32_t entries, Time now) {
  std::uint32_t consumer_index = 0;
  require(std::has_single_bit(entries) && entries <= kMaxCqes && !spec_.collapsed, EINVAL, "bad CQ size");
  require(spec_.space->is_accessible(ring, std::uint64_t{entries} * spec_.cqe_size) &&
              spec_.space->load(spec_.doorbell_record, consumer_index),
          EFAULT, "the CQ's memory is not mapped");
  require(cqes_after(be32toh(consumer_index)) < std::min(entries, spec_.entries), EINVAL,
          "the unpolled CQEs do not fit");
  require(!has_failed_ && append({.opcode = CqeOpcode::kResize}, now), EINVAL, "the CQ is in error");
  spec_.ring = ring;
  spec_.entries = entries;
}

bool CompletionQueue::write(const Completion& completion, Time now) {
  if (has_failed_) return false;
  if (!has_room() || !append(completion, now)) {
    has_failed_ = true;
    if (spec_.events != nullptr) spec_.events->async_event(AsyncEvent::kCqError, number_);
    return false;
  }
  if (completion.solicited || completion.syndrome != Syndrome::kNone) {
    cqes_since_solicited_ = 0;
  } else if (cqes_since_solicited_ < UINT32_MAX) {
    ++cqes_since_solicited_;
  }
  notify_if_armed();
  return true;
}

bool CompletionQueue::append(const Completion& completion, Time now) {
  const bool is_odd_lap = (produced_ & spec_.entries) != 0;
  const CqeBytes cqe = encode_cqe(completion, /*owner_bit=*/is_odd_lap, now);
  const Address address = address_of(produced_++);
  // The word with the counter and the owner bit is written last and in one piece, because pollers read it as
  // one.
  constexpr std::size_t kLastWord = offsetof(mlx5_cqe64, wqe_counter);
  const memory::Actor actor = nic_actor(completion.qp);
  return spec_.space->write(address, std::span(cqe).first(kLastWord), actor, memory::WriteKind::kPartial) &&
         spec_.space->write(address + kLastWord, std::span(cqe).subspan(kLastWord), actor);
}

}  // namespace verbatim::nic
