#include "emu/nic/queues/send_queue.hpp"

#include <algorithm>

#include "emu/nic/qp/qp_context.hpp"
#include "emu/nic/queues/completion_queue.hpp"

namespace verbatim::nic {

// The producer index has 16 bits, and can advance by at most a full ring of 32768 blocks. A longer step from
// its last value is therefore a step back. That is ignored and is not an error, as UCX expects.
bool SendQueue::advance_producer(WqeIndex producer) {
  if (producer.distance_from(producer_) > kMaxQueueEntries) return false;
  producer_ = producer;
  return true;
}

// Checks the keys of the memory that the WQE sends from, and returns how long its first packet takes to read.
// A bad key is left in `wqe.error`.
Time SendQueue::check_source_keys(SendWqe& wqe) const {
  Time latency{};
  if (awaits_response(wqe.opcode)) return latency;
  for (const Segment& segment : wqe.data.segments) {
    if (segment.is_inline) continue;
    if (const auto mapping = qp_.dma().resolve(segment, kLocalRead)) {
      latency = std::max(latency, qp_.read_latency(*mapping, segment.length));
    } else {
      wqe.error = Syndrome::kLocalProtection;
    }
  }
  return latency;
}

// While the queue is busy, the NIC reads payloads ahead, so only the first WQE after a pause waits for its
// payload. `hostile_fetch_delay` is 0 unless the scenario asks for random delays.
void SendQueue::update_ready_time(Time payload_latency) {
  const Time payload_ready_at = has_run_empty_ ? qp_.now() + payload_latency : qp_.now();
  ready_at_ = std::max({ready_at_, next_message_at_, payload_ready_at + qp_.hostile_fetch_delay()});
  next_message_at_ = ready_at_ + qp_.nic_spec().profile.message_gap;
  has_run_empty_ = false;
}

std::optional<SendRequest> SendQueue::fetch() {
  if (next_to_fetch_ == producer_) {
    has_run_empty_ = true;
    return std::nullopt;
  }
  if (!cached_wqe_) cached_wqe_ = std::make_unique<SendWqe>();
  SendWqe& wqe = *cached_wqe_;
  fetch_send_wqe(qp_.spec(), qp_.number(), next_to_fetch_, wqe);
  is_cache_valid_ = true;

  const std::uint32_t posted_blocks = producer_.distance_from(next_to_fetch_);
  if (wqe.blocks > posted_blocks) wqe.error = Syndrome::kLocalQpOperation;
  if (qp_.is_datagram() && wqe.error == Syndrome::kNone && wqe.data.length > qp_.attributes().mtu)
    wqe.error = Syndrome::kLocalLength;
  const auto blocks = static_cast<std::uint8_t>(std::min<std::uint32_t>(wqe.blocks, posted_blocks));
  next_to_fetch_ = next_to_fetch_ + blocks;
  ++requests_in_flight_;

  const Time payload_latency = wqe.error == Syndrome::kNone ? check_source_keys(wqe) : Time{};
  qp_.report_fetch(wqe);
  update_ready_time(payload_latency);
  return SendRequest{
      .length = static_cast<std::uint32_t>(is_atomic(wqe.opcode) ? wqe.atomic_bytes : wqe.data.length),
      .index = wqe.index,
      .blocks = blocks,
      .opcode = wqe.opcode,
      .error = wqe.error,
      .is_signaled = wqe.is_signaled,
      .is_fenced = wqe.is_fenced,
      .has_local_work = wqe.opcode == WqeOpcode::kWait || wqe.opcode == WqeOpcode::kUmr};
}

// Returns null if the ring no longer holds the request's WQE, as far as its opcode and its length show.
[[gnu::noinline]] const SendWqe* SendQueue::reload(const SendRequest& request) {
  SendWqe& wqe = *cached_wqe_;
  if (!is_cache_valid_ || wqe.index != request.index)
    fetch_send_wqe(qp_.spec(), qp_.number(), request.index, wqe);
  is_cache_valid_ = wqe.error == Syndrome::kNone && wqe.opcode == request.opcode &&
                    (is_atomic(request.opcode) || wqe.data.length == request.length);
  return is_cache_valid_ ? &wqe : nullptr;
}

bool SendQueue::execute_local(SendRequest& request, bool has_reads_in_flight) {
  if (!request.has_local_work || request.has_failed()) return true;
  if (request.opcode == WqeOpcode::kWait) return execute_wait(request);
  if (request.is_fenced && has_reads_in_flight) return false;
  execute_umr(request);
  return true;
}

// A WAIT holds the queue until a CQ has written a given entry. That CQ wakes the QP at each CQE.
bool SendQueue::execute_wait(SendRequest& request) {
  const SendWqe* wqe = load(request);
  CompletionQueue* cq = wqe != nullptr ? qp_.find_cq(wqe->awaited_cq) : nullptr;
  if (cq == nullptr) {
    request.error = Syndrome::kLocalQpOperation;
  } else if (!cq->has_written(wqe->awaited_index)) {
    cq->waiting_qps.push_back(qp_.number());
    return false;
  }
  request.has_local_work = false;
  return true;
}

// A memory window changes when the queue first reaches the UMR, and not again on a retransmission.
void SendQueue::execute_umr(SendRequest& request) {
  request.has_local_work = false;
  const SendWqe* wqe = load(request);
  if (wqe == nullptr || !qp_.keys().bind(wqe->binding, {.pd = qp_.spec().pd, .qp = qp_.number()}))
    request.error = Syndrome::kWindowBind;
}

void SendQueue::complete(const SendRequest& request, Syndrome syndrome) {
  --requests_in_flight_;
  oldest_unfinished_ = request.index + request.blocks;
  const bool has_succeeded = syndrome == Syndrome::kNone;
  if (has_succeeded && !request.is_signaled) return;
  qp_.complete({.opcode = has_succeeded ? CqeOpcode::kRequester : CqeOpcode::kRequesterError,
                .wqe_opcode = request.opcode,
                .syndrome = syndrome,
                .index = request.index,
                .bytes = request.length});
}

void SendQueue::flush() {
  while (const std::optional<SendRequest> request = fetch()) complete(*request, Syndrome::kFlushed);
}

}  // namespace verbatim::nic
