// The requester's side of selective repeat, and of responses that overtake each other. A lost response is
// always asked for again by going back.
#include <algorithm>
#include <ranges>

#include "emu/nic/nic.hpp"

namespace verbatim::nic {

using fabric::Packet;

Packet* Requester::repeat_next() {
  for (; !to_repeat_.empty() && qp_.state() == QpState::kReadyToSend; to_repeat_.pop_front()) {
    auto& [sequence, end] = to_repeat_.front();
    sequence = std::max(sequence, unacknowledged_);
    if (sequence >= std::min(end, next_)) continue;
    if (!qp_.may_send({})) return nullptr;
    Message& message = messages_[*std::ranges::partition_point(
        std::views::iota(std::uint32_t{0}, static_cast<std::uint32_t>(messages_.size())),
        [&, wanted = sequence](std::uint32_t at) { return messages_[at].end() <= wanted; })];
    Packet* packet = build(message, sequence);
    if (packet == nullptr) {
      rewind();  // so that the queue comes to the error in its turn
      return nullptr;
    }
    sequence = awaits_response(message.opcode) ? message.end() : sequence + 1;
    packet->ack_request = packet->ack_request || sequence == end;
    if (Observer* observer = qp_.nic().observer()) observer->retransmitted(qp_);
    return packet;
  }
  return nullptr;
}

void Requester::keep_early(const Packet& response, Sequence sequence) {
  if (!early_) early_ = std::make_unique<EarlyPackets>(qp_.nic().packets());
  const std::uint64_t place =
      2 * sequence + static_cast<std::uint64_t>(response.opcode == fabric::Opcode::kAcknowledge);
  if (!early_->packets.contains(place)) early_->packets.emplace(place, early_->pool.copy(response));
  if (!early_->timing) start_gap_timer();
  take_early();  // it may still have acknowledged something
}

void Requester::take_early() {
  for (; !early_->packets.empty() && qp_.state() == QpState::kReadyToSend; early_->drop_first()) {
    const auto& [place, response] = *early_->packets.begin();
    if (place / 2 >= unacknowledged_ && !take(*response, place / 2)) return;
  }
}

void Requester::start_gap_timer() {
  early_->timing = !early_->packets.empty();
  if (!early_->timing) return;
  early_->horizon = early_->packets.rbegin()->first / 2;
  qp_.schedule(qp_.nic().now() + qp_.nic().spec().reorder_timeout, QueuePair::Event::kResponseGap);
}

void Requester::gap_timer_fired() {
  const bool sends = qp_.state() == QpState::kReadyToSend;
  if (!sends || (!early_->packets.empty() && unacknowledged_ <= early_->horizon)) {
    early_->clear();
    if (sends) response_missed();
  }
  start_gap_timer();
}

}  // namespace verbatim::nic
