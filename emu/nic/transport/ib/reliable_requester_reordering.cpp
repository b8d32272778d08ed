// The requester's side of selective repeat, and of responses that overtake each other. Neither is in the
// InfiniBand specification. A lost response is always recovered by go-back-N.
#include <algorithm>
#include <ranges>

#include "emu/nic/transport/ib/connection.hpp"
#include "emu/nic/transport/ib/reliable_requester.hpp"

namespace verbatim::nic {
namespace {

// The key by which held responses are sorted. An ACK or a NAK may have the same PSN as a response with data,
// and then sorts after it.
std::uint64_t position_of(Sequence sequence, const fabric::Packet& response) {
  return 2 * sequence + (response.rdma().opcode == fabric::Opcode::kAcknowledge ? 1 : 0);
}

Sequence sequence_at(std::uint64_t position) { return position / 2; }

}  // namespace

using fabric::Packet;

Message& ReliableRequester::message_containing(Sequence sequence) {
  const auto indexes = std::views::iota(std::uint32_t{0}, static_cast<std::uint32_t>(messages_.size()));
  const auto is_before = [&](std::uint32_t index) { return messages_[index].end() <= sequence; };
  return messages_[*std::ranges::partition_point(indexes, is_before)];
}

[[gnu::noinline]] Packet* ReliableRequester::next_selective_repeat() {
  for (; !ranges_to_repeat_.empty() && qp_.state() == QpState::kReadyToSend; ranges_to_repeat_.pop_front()) {
    SequenceRange& range = ranges_to_repeat_.front();
    range.first = std::max(range.first, oldest_unacked_);
    if (range.first >= std::min(range.end, next_to_send_)) continue;
    if (!qp_.may_send(/*not_before=*/Time{})) return nullptr;
    Message& message = message_containing(range.first);
    Packet* packet = segmenter_.build_packet(message, range.first);
    if (packet == nullptr) {
      go_back();  // so that the error is reported in its turn
      return nullptr;
    }
    range.first = message.awaits_response() ? message.end() : range.first + 1;
    packet->rdma().ack_request = packet->part.is_last || range.first == range.end;
    qp_.report_retransmission();
    return packet;
  }
  return nullptr;
}

[[gnu::noinline]] void ReliableRequester::hold_early_response(const Packet& response, Sequence sequence) {
  if (!reordering_) reordering_ = std::make_unique<Reordering>(qp_.packets());
  const std::uint64_t position = position_of(sequence, response);
  if (!reordering_->responses.contains(position)) reordering_->responses.add(position, response);
  if (!reordering_->is_timer_running) start_gap_timer();
  process_early_responses();  // this response may still have acknowledged the requests before a read
}

[[gnu::noinline]] void ReliableRequester::process_early_responses() {
  EarlyPackets& responses = reordering_->responses;
  for (; !responses.empty() && qp_.state() == QpState::kReadyToSend; responses.pop_front()) {
    const auto& [position, entry] = responses.front();
    const Sequence sequence = sequence_at(position);
    if (sequence >= oldest_unacked_ && !process_response(*entry.packet, sequence)) return;
  }
}

// The gap timer tells a lost response from a late one. A gap that was there when the timer started, and is
// still there when it expires, counts as a loss.
void ReliableRequester::start_gap_timer() {
  reordering_->is_timer_running = !reordering_->responses.empty();
  if (!reordering_->is_timer_running) return;
  reordering_->newest_at_timer_start = sequence_at(reordering_->responses.back().first);
  qp_.start_timer(qp_.now() + qp_.nic_spec().reorder_timeout, kResponseGapTimer);
}

void ReliableRequester::gap_timer_expired() {
  EarlyPackets& responses = reordering_->responses;
  if (qp_.state() != QpState::kReadyToSend) {
    responses.clear();
  } else if (!responses.empty() && oldest_unacked_ <= reordering_->newest_at_timer_start) {
    responses.clear();
    handle_implied_nak();
  }
  start_gap_timer();
}

}  // namespace verbatim::nic
