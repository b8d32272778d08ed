// The requester of RC, XRC and DC. A Sequence is a PSN that starts at 0 and never wraps, and
// reliable_requester.hpp shows the window of them. Section numbers refer to volume 1 of the InfiniBand
// Architecture Specification.
#include "emu/nic/transport/ib/reliable_requester.hpp"

#include <algorithm>

#include "emu/nic/transport/ib/connection.hpp"

namespace verbatim::nic {

using fabric::Opcode;
using fabric::Packet;
using fabric::RdmaHeaders;

// Sending: section 9.7.3.

[[gnu::noinline]] bool ReliableRequester::fetch_message() {
  const std::optional<Message> message = segmenter_.next_message();
  if (!message) return false;
  messages_.push_back(*message);
  if (message->awaits_response()) ++pending_reads_;
  return true;
}

// A message waits while half of the PSN space would be unacknowledged. Before its first transmission, a
// fenced message also waits for all earlier reads and atomics, and a read or an atomic waits while
// `max_reads` are in flight.
bool ReliableRequester::must_wait(const Message& message) const {
  if (next_to_send_ + message.packets - oldest_unacked_ >= fabric::Psn::kWindow) return true;
  if (const bool was_sent_before = message.first < sent_end_; was_sent_before) return false;
  const std::uint32_t earlier_reads = pending_reads_ - (message.awaits_response() ? 1 : 0);
  return (message.request.is_fenced && earlier_reads > 0) ||
         (message.awaits_response() && earlier_reads >= qp_.attributes().max_reads);
}

Packet* ReliableRequester::next_packet() {
  if (!ranges_to_repeat_.empty()) {
    if (Packet* packet = next_selective_repeat()) return packet;
  }
  while (qp_.state() == QpState::kReadyToSend && (next_message_ < messages_.size() || fetch_message())) {
    Message& message = messages_[next_message_];
    const bool is_oldest = next_message_ == 0;
    if (message.request.has_local_work &&
        !qp_.send_queue().execute_local(message.request, pending_reads_ > 0))
      return nullptr;
    if (message.request.has_failed()) {
      // The error is reported when all earlier messages have completed.
      if (is_oldest) fail_oldest(message.request.error);
      return nullptr;
    }
    if (next_to_send_ >= message.end()) {
      ++next_message_;
      // A request that sends nothing, such as a NOP, completes here if it is the oldest. Behind
      // unacknowledged requests it is no progress, and must not reset the retry counters.
      if (message.packets == 0 && is_oldest) handle_progress();
      continue;
    }
    if (must_wait(message) || !qp_.may_send(qp_.send_queue().ready_at()) ||
        !segmenter_.select_destination(message, is_oldest, next_to_send_))
      return nullptr;
    if (Packet* packet = segmenter_.build_packet(message, next_to_send_)) {
      record_sent(*packet, message);
      return packet;
    }
  }
  return nullptr;
}

// The last packet of a message asks for an ACK, and so does one in every `ack_every`.
void ReliableRequester::record_sent(Packet& packet, const Message& message) {
  if (next_to_send_ < sent_end_) qp_.report_retransmission();
  next_to_send_ = message.awaits_response() ? message.end() : next_to_send_ + 1;
  sent_end_ = std::max(sent_end_, next_to_send_);
  if (!packet.part.is_last && ++packets_since_ack_request_ < qp_.nic_spec().profile.ack_every) return;
  packet.rdma().ack_request = true;
  packets_since_ack_request_ = 0;
  ack_requested_up_to_ = next_to_send_;
  if (ack_deadline_ == kNever) restart_ack_timer();
}

// Receiving responses: section 9.7.6.

void ReliableRequester::receive(const Packet& response) {
  if (qp_.state() != QpState::kReadyToSend) return;
  const RdmaHeaders& headers = response.rdma();
  const std::int32_t distance = headers.psn - segmenter_.psn_of(oldest_unacked_);
  const Sequence sequence = oldest_unacked_ + static_cast<Sequence>(distance);
  // A selective NAK names a range of lost packets, and acknowledges nothing.
  if (const std::uint32_t missing = headers.aeth.missing_packets; missing > 0) {
    ++qp_.counters().packet_seq_err;
    ranges_to_repeat_.push_back({.first = sequence, .end = sequence + missing});
    return qp_.wake();
  }
  // A response outside the window is a duplicate, or is for a packet that was never sent.
  if (distance < 0 || sequence >= sent_end_) return;
  if (process_response(response, sequence)) {
    if (reordering_) process_early_responses();
  } else if (qp_.route().is_reorderable) {
    hold_early_response(response, sequence);
  } else {
    handle_implied_nak();
  }
}

// Returns false if the response has come ahead of its turn.
bool ReliableRequester::process_response(const Packet& response, Sequence sequence) {
  const RdmaHeaders& headers = response.rdma();
  const bool has_data = headers.opcode != Opcode::kAcknowledge;
  const bool is_ack = !has_data && aeth::is_ack(headers.aeth.syndrome);
  // Section 9.7.5.1.2: every response acknowledges all the requests before it.
  if (!acknowledge_before(is_ack ? sequence + 1 : sequence)) return false;
  if (has_data) {
    receive_data(response, sequence);
  } else if (!is_ack) {
    receive_nak(headers.aeth.syndrome);
  }
  return true;
}

// Counts the packets before `end` as acknowledged. Returns false if it had to stop at a read or an atomic,
// whose response no ACK can replace.
bool ReliableRequester::acknowledge_before(Sequence end) {
  Sequence reached = end;
  for (std::size_t index = 0; pending_reads_ > 0 && index < messages_.size(); ++index) {
    const Message& message = messages_[index];
    if (message.first >= end) break;
    if (!message.awaits_response()) continue;
    reached = std::max(message.first, oldest_unacked_);
    break;
  }
  if (reached > oldest_unacked_) {
    oldest_unacked_ = reached;
    handle_progress();
  }
  return reached == end;
}

// Completes the messages that are now acknowledged, and restarts the retry counters and the timer.
void ReliableRequester::handle_progress() {
  const auto is_done = [&](const Message& message) {
    return message.end() <= oldest_unacked_ && !message.request.has_failed() &&
           !message.request.has_local_work;
  };
  bool has_completed_any = false;
  while (!messages_.empty() && is_done(messages_.front())) {
    const Message message = messages_.pop_front();
    if (message.awaits_response()) --pending_reads_;
    if (next_message_ > 0) --next_message_;
    qp_.send_queue().complete(message.request, Syndrome::kNone);
    has_completed_any = true;
  }
  next_to_send_ = std::max(next_to_send_, oldest_unacked_);
  state_ = State::kProgressing;
  reset_retry_counters();
  restart_ack_timer();
  // A QP that waits for its rate limit will wake by itself.
  if (has_completed_any || (next_message_ < messages_.size() && !qp_.is_wake_scheduled())) qp_.wake();
}

// The response to a read or an atomic. It belongs to the oldest message.
[[gnu::noinline]] void ReliableRequester::receive_data(const Packet& response, Sequence sequence) {
  const Message& message = messages_.front();
  const SendRequest& request = message.request;
  const std::uint32_t offset = segmenter_.byte_offset(message, sequence);
  const auto* atomic = std::get_if<fabric::AtomicResult>(&response.rdma().atomic);
  const bool matches_request =
      atomic != nullptr ? is_atomic(request.opcode) : request.opcode == WqeOpcode::kRead;
  if (!matches_request) return fail_oldest(Syndrome::kBadResponse);
  if (atomic == nullptr && response.payload_bytes != std::min(qp_.attributes().mtu, request.length - offset))
    return fail_oldest(Syndrome::kLocalLength);

  const SendWqe* wqe = qp_.send_queue().load(request);
  if (wqe == nullptr) return fail_oldest(Syndrome::kLocalQpOperation);
  const bool is_placed = atomic != nullptr
                             ? qp_.dma().scatter_atomic_result(wqe->data, atomic->original, request.length)
                             : qp_.dma().scatter(wqe->data, offset, response);
  if (!is_placed) return fail_oldest(Syndrome::kLocalProtection);
  ++oldest_unacked_;
  handle_progress();
}

// Section 9.7.5.1.5.
[[gnu::noinline]] void ReliableRequester::receive_nak(aeth::Syndrome syndrome) {
  if (aeth::is_rnr_nak(syndrome)) return receive_rnr_nak(syndrome);
  switch (syndrome) {
    case aeth::kNakSequence: ++qp_.counters().packet_seq_err; return retry();
    case aeth::kNakInvalidRequest: return fail_oldest(Syndrome::kRemoteInvalidRequest);
    case aeth::kNakRemoteAccess: return fail_oldest(Syndrome::kRemoteAccess);
    case aeth::kNakRemoteOperation: return fail_oldest(Syndrome::kRemoteOperation);
    default: return fail_oldest(Syndrome::kBadResponse);
  }
}

// Section 9.7.5.2.8.
void ReliableRequester::receive_rnr_nak(aeth::Syndrome syndrome) {
  constexpr std::uint8_t kInfiniteRetries = 7;
  ++qp_.counters().rnr_nak_retry_err;
  if (rnr_retries_left_ == 0) return fail_oldest(Syndrome::kRnrRetriesExceeded);
  if (rnr_retries_left_ != kInfiniteRetries) --rnr_retries_left_;
  qp_.send_queue().set_ready_at(qp_.now() + aeth::rnr_delay(syndrome));
  go_back();
}

// A response beyond a read that is still unanswered implies that the read's response was lost. Every later
// response implies the same, so only the first one counts.
void ReliableRequester::handle_implied_nak() {
  if (state_ == State::kGoingBack) return;
  ++qp_.counters().implied_nak_seq_err;
  retry();
}

// Recovery and errors.

// Section 9.7.6.1.3. The timer runs while a packet that asked for a response has none. Timers cannot be
// cancelled, so a timer that expires before the deadline starts itself again.
void ReliableRequester::restart_ack_timer() {
  constexpr Time kTimeoutUnit = 4096ns;
  const unsigned exponent = qp_.attributes().timeout;
  if (ack_requested_up_to_ <= oldest_unacked_ || exponent == 0) {
    ack_deadline_ = kNever;
    return;
  }
  ack_deadline_ = qp_.now() + kTimeoutUnit * (std::int64_t{1} << exponent);
  if (ack_deadline_ >= ack_timer_at_) return;
  ack_timer_at_ = ack_deadline_;
  qp_.start_timer(ack_timer_at_, kAckTimer);
}

void ReliableRequester::ack_timer_expired() {
  if (const bool is_stale = qp_.now() != ack_timer_at_; is_stale) return;
  ack_timer_at_ = kNever;
  if (ack_deadline_ == kNever || qp_.state() != QpState::kReadyToSend) return;
  if (ack_deadline_ > qp_.now()) {
    ack_timer_at_ = ack_deadline_;
    return qp_.start_timer(ack_timer_at_, kAckTimer);
  }
  ++qp_.counters().local_ack_timeout_err;
  retry();
}

void ReliableRequester::reset_retry_counters() {
  retries_left_ = qp_.attributes().retry_count;
  rnr_retries_left_ = qp_.attributes().rnr_retry;
}

void ReliableRequester::retry() {
  if (retries_left_ == 0) return fail_oldest(Syndrome::kRetriesExceeded);
  --retries_left_;
  go_back();
}

void ReliableRequester::go_back() {
  state_ = State::kGoingBack;
  next_to_send_ = oldest_unacked_;
  next_message_ = 0;
  ack_requested_up_to_ = oldest_unacked_;
  ack_deadline_ = kNever;
  ranges_to_repeat_.clear();
  // The first packet asks for an ACK, so that there is progress even if no other packet gets through.
  packets_since_ack_request_ = qp_.nic_spec().profile.ack_every;
  qp_.send_queue().invalidate_cache();
  qp_.wake();
}

// Section 9.9.2.
void ReliableRequester::fail_oldest(Syndrome syndrome) {
  qp_.send_queue().complete(messages_.pop_front().request, syndrome);
  qp_.fail();
}

void ReliableRequester::flush() {
  while (!messages_.empty()) qp_.send_queue().complete(messages_.pop_front().request, Syndrome::kFlushed);
}

}  // namespace verbatim::nic
