// The responder's side of out-of-order placement and of selective repeat. Neither is in the InfiniBand
// specification. A request that arrives ahead of its turn is held, and is executed when the gap before it has
// been filled.
#include "emu/nic/transport/ib/connection.hpp"
#include "emu/nic/transport/ib/reliable_responder.hpp"

namespace verbatim::nic {

using fabric::Packet;

void ReliableResponder::hold_early_request(const Packet& request, Sequence sequence) {
  if (!reordering_) reordering_ = std::make_unique<Reordering>(qp_.packets());
  EarlyPackets& requests = reordering_->requests;
  if (requests.contains(sequence)) return;
  // In a fabric that keeps packets in order, a new gap can only be a loss.
  const Sequence end_of_received =
      requests.empty() ? expected_sequence_
                       : requests.back().first + psns_taken_by(*requests.back().second.packet);
  if (!qp_.nic_spec().out_of_order && state_ == State::kInSequence && sequence > end_of_received)
    send_selective_nak(end_of_received, sequence);
  requests.add(sequence, request, receiver_.place_out_of_order(request));
  if (!reordering_->is_timer_running) start_gap_timer();
}

[[gnu::noinline]] void ReliableResponder::process_early_requests() {
  EarlyPackets& requests = reordering_->requests;
  for (; !requests.empty() && qp_.state() != QpState::kError; requests.pop_front()) {
    const auto& [sequence, entry] = requests.front();
    if (sequence > expected_sequence_) return;
    if (sequence == expected_sequence_) receive_expected(*entry.packet, entry.is_in_memory);
  }
}

// Unlike an ordinary sequence NAK, this one acknowledges nothing before it.
void ReliableResponder::send_selective_nak(Sequence first, Sequence end) {
  const fabric::Psn psn = expected_psn_ + static_cast<std::int64_t>(first - expected_sequence_);
  Packet* nak = make_ib_packet(qp_, fabric::Opcode::kAcknowledge, psn);
  nak->rdma().aeth = {.syndrome = aeth::kNakSequence,
                      .missing_packets = static_cast<std::uint32_t>(end - first)};
  qp_.send_now(nak);
}

void ReliableResponder::nak_gaps_up_to(Sequence newest) {
  if (!qp_.nic_spec().selective_repeat) return acknowledge(expected_psn_, aeth::kNakSequence);
  Sequence end_of_received = expected_sequence_;
  for (const auto& [sequence, entry] : reordering_->requests.entries()) {
    if (sequence > newest) break;
    if (sequence > end_of_received) send_selective_nak(end_of_received, sequence);
    end_of_received = sequence + psns_taken_by(*entry.packet);
  }
}

// The gap timer tells a lost request from a late one. Its interval doubles in each round without progress,
// and it stops after a few such rounds, since the peer may be gone.
void ReliableResponder::start_gap_timer() {
  constexpr unsigned kMaxRounds = 6;  // the exact number is arbitrary
  Reordering& state = *reordering_;
  if (state.expected_at_timer_start != expected_sequence_) state.rounds_without_progress = 0;
  state.is_timer_running = !state.requests.empty() && state.rounds_without_progress < kMaxRounds;
  if (!state.is_timer_running) return;
  state.expected_at_timer_start = expected_sequence_;
  state.newest_at_timer_start = state.requests.back().first;
  qp_.start_timer(qp_.now() + qp_.nic_spec().reorder_timeout * (1 << state.rounds_without_progress),
                  kRequestGapTimer);
  ++state.rounds_without_progress;
}

// A gap that was already there when the timer started counts as a loss. After an RNR NAK there is nothing to
// ask for, because the requester will send everything again.
void ReliableResponder::gap_timer_expired() {
  if (qp_.state() == QpState::kError) return reordering_->requests.clear();
  if (state_ == State::kInSequence && expected_sequence_ < reordering_->newest_at_timer_start)
    nak_gaps_up_to(reordering_->newest_at_timer_start);
  start_gap_timer();
}

}  // namespace verbatim::nic
