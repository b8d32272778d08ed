// The responder's side of out-of-order placement and selective repeat.
//
// An early packet of a write goes straight to memory, unless it ends its message. All else waits for its
// turn, so a flag or signal behind a write still means that the data has come.
#include "emu/nic/nic.hpp"
#include "emu/nic/transport/acknowledge.hpp"

namespace verbatim::nic {

using fabric::Packet;

bool Responder::place_early(const Packet& request) {
  const fabric::OpcodeTraits& kind = traits(request.opcode);
  return kind.operation == fabric::Operation::kWrite && !kind.last &&
         request.service == fabric::Service::kRc && (qp_.attributes().access & kRemoteWrite) != 0 &&
         request.payload_bytes == qp_.attributes().mtu && request.payload_bytes < request.dma_length &&
         dma().resolve({request.virtual_address, request.dma_length, request.rkey, false}, kRemoteWrite) &&
         dma().write_remote({request.virtual_address, request.payload_bytes, request.rkey, false}, 0,
                            request);
}

void Responder::keep_early(const Packet& request, std::uint64_t place) {
  if (!early_) early_ = std::make_unique<EarlyPackets>(qp_.nic().packets());
  auto& packets = early_->packets;
  if (packets.contains(place)) return;
  // Where nothing overtakes, a gap is a loss.
  const std::uint64_t end =
      packets.empty() ? executed_ : packets.rbegin()->first + psns_of(*packets.rbegin()->second);
  if (!qp_.nic().spec().out_of_order && !nak_sent_ && place > end) ask_again(end, place);
  Packet kept = request;
  kept.placed = place_early(request);
  if (kept.placed) tell_observer(request, nullptr);
  if (kept.placed) kept.payload = nullptr;
  packets.emplace(place, early_->pool.copy(kept));
  if (!early_->timing) start_gap_timer();
}

void Responder::take_early() {
  auto& packets = early_->packets;
  while (!packets.empty() && packets.begin()->first <= executed_ && qp_.state() != QpState::kError) {
    if (packets.begin()->first == executed_) take_turn(*packets.begin()->second);
    early_->drop_first();
  }
}

// A sequence NAK that names a range, and says nothing of the packets before it.
void Responder::ask_again(std::uint64_t first, std::uint64_t end) {
  Packet* nak = qp_.make_packet(fabric::Opcode::kAcknowledge,
                                expected_ + static_cast<std::int64_t>(first - executed_), 0);
  nak->syndrome = aeth::kNakSequence;
  nak->dma_length = static_cast<std::uint32_t>(end - first);
  qp_.send_now(nak);
}

void Responder::start_gap_timer() {
  early_->rounds = early_->reached == executed_ ? early_->rounds : 0;
  early_->timing = !early_->packets.empty() && early_->rounds < EarlyPackets::kMostRounds;
  if (!early_->timing) return;
  early_->reached = executed_;
  early_->horizon = early_->packets.rbegin()->first;
  qp_.schedule(qp_.nic().now() + qp_.nic().spec().reorder_timeout * (1 << early_->rounds++),
               QueuePair::Event::kRequestGap);
}

// The gaps that were there when the timer started are taken for losses. After an RNR NAK, all will come
// again.
void Responder::gap_timer_fired() {
  if (qp_.state() == QpState::kError) return early_->clear();
  if (!nak_sent_ && executed_ < early_->horizon) {
    if (qp_.nic().spec().selective_repeat) {
      std::uint64_t end = executed_;
      for (const auto& [place, packet] : early_->packets) {
        if (place > early_->horizon) break;
        if (place > end) ask_again(end, place);
        end = place + psns_of(*packet);
      }
    } else {
      acknowledge(expected_, aeth::kNakSequence);
    }
  }
  start_gap_timer();
}

}  // namespace verbatim::nic
