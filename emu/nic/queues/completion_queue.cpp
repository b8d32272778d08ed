#include "emu/nic/queues/completion_queue.hpp"

#include <endian.h>
#include <infiniband/mlx5dv.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstring>

namespace verbatim::nic {
namespace {

constexpr Address kArmRecord = 4;

struct SyndromeInfo {
  Syndrome syndrome;
  std::string_view name;
  std::uint8_t vendor;  // as reported from ConnectX-6 cards; 0 where no value is published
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

const SyndromeInfo& info(Syndrome syndrome) {
  for (const SyndromeInfo& entry : kSyndromes) {
    if (entry.syndrome == syndrome) return entry;
  }
  return kSyndromes.front();
}

using CqeBytes = std::array<std::byte, sizeof(mlx5_cqe64)>;

CqeBytes encode(const Completion& completion, bool owner, Time now) {
  mlx5_cqe64 cqe{};
  cqe.srqn_uidx = htobe32(completion.user_index);
  cqe.sop_drop_qpn = htobe32(static_cast<std::uint32_t>(completion.wqe_opcode) << 24 | completion.qp);
  cqe.wqe_counter = htobe16(completion.index.value());
  cqe.op_own = static_cast<std::uint8_t>(static_cast<unsigned>(completion.opcode) << 4 |
                                         (completion.solicited ? 2U : 0U) | (owner ? 1U : 0U));
  if (completion.syndrome == Syndrome::kNone) {
    cqe.flags_rqpn = htobe32(completion.remote_qp | std::uint32_t{completion.service_level} << 24 |
                             (completion.has_route_header ? 1U << 28 : 0));
    cqe.slid = htobe16(completion.source_lid);
    cqe.imm_inval_pkey = completion.immediate;
    cqe.byte_cnt = htobe32(completion.bytes);
    cqe.timestamp = htobe64(static_cast<std::uint64_t>(now / 1ns));
    return std::bit_cast<CqeBytes>(cqe);
  }
  auto error = std::bit_cast<mlx5_err_cqe>(cqe);
  error.syndrome = static_cast<std::uint8_t>(completion.syndrome);
  error.vendor_err_synd = info(completion.syndrome).vendor;
  return std::bit_cast<CqeBytes>(error);
}

}  // namespace

std::string_view name(Syndrome syndrome) { return info(syndrome).name; }

CompletionQueue::CompletionQueue(std::uint32_t number, const CqSpec& spec) : number_(number), spec_(spec) {
  require(std::has_single_bit(spec.entries) && spec.entries <= kMostCqes, EINVAL, "bad CQ size");
  require(spec.cqe_size == 64 || spec.cqe_size == 128, EINVAL, "bad CQE size");
  require(
      spec.space->reachable(spec.ring, std::uint64_t{spec.collapsed ? 1 : spec.entries} * spec.cqe_size) &&
          spec.space->reachable(spec.doorbell_record, 8),
      EFAULT, "the CQ's memory is not mapped");
  if (spec.notifies) enable_notification();
}

// A first arming may store 0 here, and its doorbell may be overwritten unseen. So the word starts as stale.
void CompletionQueue::enable_notification() {
  require(spec_.space->store(spec_.doorbell_record + kArmRecord, htobe32(3U << 28)), EFAULT,
          "the CQ's record cannot be written");
  spec_.notifies = true;
}

// An arming holds the count of events that software has taken, in two bits, and its consumer index.
//
// Programs arm again before they poll. Hardware may answer that with an event for the CQE that it has just
// announced, which arrives only after an interrupt's delay. Ours would arrive at once and find the CQ empty,
// which perftest does not survive. So a CQE is announced again only if a poll has left it behind.
bool CompletionQueue::notify_if_armed() {
  std::array<std::uint32_t, 2> record{};
  if (!spec_.notifies || !spec_.space->load(spec_.doorbell_record, record, {memory::Actor::Kind::kNic}))
    return false;
  const std::uint32_t consumed = be32toh(record[0]);
  const std::uint32_t arming = be32toh(record[1]);
  const std::uint32_t unpolled = (produced_ - arming) & 0xffffff;
  const bool due = (arming & MLX5_CQ_DB_REQ_NOT_SOL) != 0 ? unpolled > since_solicited_ : unpolled > 0;
  if ((arming >> 28 & 3) != notifications_ % 4 || !due) return false;
  if (notifications_ > 0 && produced_ == produced_at_event_) {
    if (((produced_ - consumed) & 0xffffff) == 0) return false;
    if (consumed == consumed_at_event_) return true;
  }
  ++notifications_;
  produced_at_event_ = produced_;
  consumed_at_event_ = consumed;
  spec_.events->completion_event(number_);
  return false;
}

bool CompletionQueue::has_room() {
  const auto room = [&] { return ((produced_ - consumed_) & 0xffffff) < spec_.entries; };
  if (spec_.ignore_overrun || room()) return true;
  std::uint32_t record = 0;
  if (!spec_.space->load(spec_.doorbell_record, record, {memory::Actor::Kind::kNic})) return false;
  consumed_ = be32toh(record);
  return room();
}

// The old ring ends with a CQE that says so. Software then moves the unpolled ones, each up by one.
void CompletionQueue::resize(Address ring, std::uint32_t entries, Time now) {
  std::uint32_t record = 0;
  require(std::has_single_bit(entries) && entries <= kMostCqes && !spec_.collapsed, EINVAL, "bad CQ size");
  require(spec_.space->reachable(ring, std::uint64_t{entries} * spec_.cqe_size) &&
              spec_.space->load(spec_.doorbell_record, record),
          EFAULT, "the CQ's memory is not mapped");
  require(((produced_ - be32toh(record)) & 0xffffff) < std::min(entries, spec_.entries), EINVAL,
          "the unpolled CQEs do not fit");
  require(!failed_ && append({.opcode = CqeOpcode::kResize}, now), EINVAL, "the CQ is in error");
  spec_.ring = ring;
  spec_.entries = entries;
}

bool CompletionQueue::write(const Completion& completion, Time now) {
  if (failed_) return false;
  if (!has_room() || !append(completion, now)) {
    failed_ = true;
    if (spec_.events != nullptr) spec_.events->async_event(AsyncEvent::kCqError, number_);
    return false;
  }
  since_solicited_ += since_solicited_ < UINT32_MAX ? 1 : 0;
  if (completion.solicited || completion.syndrome != Syndrome::kNone) since_solicited_ = 0;
  notify_if_armed();
  return true;
}

bool CompletionQueue::append(const Completion& completion, Time now) {
  const CqeBytes cqe = encode(completion, (produced_ & spec_.entries) != 0, now);
  const Address address = address_of(produced_++);
  // The word with the counter and the owner bit goes last and in one piece: pollers read it as one.
  constexpr std::size_t kBody = offsetof(mlx5_cqe64, wqe_counter);
  const memory::Actor actor{memory::Actor::Kind::kNic, completion.qp};
  return spec_.space->write(address, std::span(cqe).first(kBody), actor, memory::Extent::kPartial) &&
         spec_.space->write(address + kBody, std::span(cqe).subspan(kBody), actor);
}

}  // namespace verbatim::nic
