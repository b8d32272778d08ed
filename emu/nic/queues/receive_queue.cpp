#include "emu/nic/queues/receive_queue.hpp"

#include "emu/nic/qp/qp_context.hpp"
#include "emu/nic/queues/shared_receive_queue.hpp"

namespace verbatim::nic {

[[gnu::noinline]] const ReceiveWqe* ReceiveQueue::claim() {
  if (!has_claimed_)
    has_claimed_ = srq_ != 0 ? qp_.find_srq(srq_)->take(qp_.number(), claimed_) : take_from_own_ring();
  return has_claimed_ ? &claimed_ : nullptr;
}

bool ReceiveQueue::take_from_own_ring() {
  const QpSpec& spec = qp_.spec();
  if (producer_ == consumer_ && spec.receive_entries > 0)
    producer_ = read_doorbell_record(spec, qp_.number(), DoorbellCounter::kReceive).value_or(producer_);
  if (producer_ == consumer_) return false;
  const std::uint64_t slot = consumer_.value() & (spec.receive_entries - 1);
  claimed_.pd = spec.pd;
  claimed_.index = consumer_;
  claimed_.is_readable = fetch_scatter_list(*spec.space, spec.ring + slot * spec.receive_stride,
                                            spec.receive_stride, nic_actor(qp_.number()), claimed_.data);
  consumer_ = consumer_ + 1;
  return true;
}

void ReceiveQueue::complete(Completion completion) {
  completion.index = claimed_.index;
  completion.user_index = claimed_.user_index;
  completion.cq = claimed_.cq;
  qp_.complete(completion);
  has_claimed_ = false;
}

void ReceiveQueue::fail(Syndrome syndrome) {
  complete({.opcode = CqeOpcode::kResponderError, .syndrome = syndrome});
  has_failed_ = true;
}

void ReceiveQueue::flush() {
  // The unclaimed WQEs of an SRQ are left to its other QPs.
  while (has_claimed_ || (srq_ == 0 && claim() != nullptr)) fail(Syndrome::kFlushed);
  // Posting a receive rings no doorbell, so the queue watches the doorbell record for later ones. A change of
  // the record calls this function again. `cancel` ends the previous watch.
  const QpSpec& spec = qp_.spec();
  std::uint32_t record = 0;
  cancel();
  if (spec.receive_entries > 0 && spec.space->load(spec.doorbell_record, record))
    watch(*spec.space, spec.doorbell_record, sizeof record, record);
}

}  // namespace verbatim::nic
