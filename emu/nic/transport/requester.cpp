#include "emu/nic/transport/requester.hpp"

#include <algorithm>

#include "emu/nic/nic.hpp"
#include "emu/nic/queues/queue_pair.hpp"
#include "emu/nic/transport/acknowledge.hpp"

namespace verbatim::nic {
namespace {

using fabric::Opcode;
using fabric::Packet;

constexpr std::uint8_t kEndlessRnrRetries = 7;

// The InfiniBand table runs 0.01, 0.02, 0.03, 0.04, 0.06, 0.08, 0.12 ... 491.52 ms; code 0 is 655.36 ms.
Time rnr_delay(unsigned code) {
  if (code == 1) return 10us;
  if (code == 0) code = 32;
  return (code % 2 == 0 ? 10us : 15us) * (1 << code / 2);
}

Opcode packet_opcode(WqeOpcode opcode, bool first, bool last) {
  if (opcode == WqeOpcode::kRead) return Opcode::kReadRequest;
  if (is_atomic(opcode)) return adds(opcode) ? Opcode::kFetchAdd : Opcode::kCompareSwap;
  if (opcode == WqeOpcode::kSendInvalidate && last)
    return first ? Opcode::kSendOnlyWithInvalidate : Opcode::kSendLastWithInvalidate;
  // Sends and writes each have six opcodes in the same order: first, middle, last (2), only (2).
  const bool send = is_send(opcode);
  const bool immediate = opcode == WqeOpcode::kSendImmediate || opcode == WqeOpcode::kWriteImmediate;
  int position = first ? 0 : 1;
  if (last) position = (first ? 4 : 2) + (immediate ? 1 : 0);
  return static_cast<Opcode>(static_cast<int>(send ? Opcode::kSendFirst : Opcode::kWriteFirst) + position);
}

}  // namespace

void Requester::start() {
  retries_ = qp_.attributes().retry_count;
  rnr_retries_ = qp_.attributes().rnr_retry;
}

void Requester::post(WqeIndex producer) {
  // Counted from the last value, because a full ring of 32768 blocks is half of the index space. A record
  // that steps back is tolerated, as UCX expects.
  if (WqeIndex(producer.value() - producer_.value()).value() > kMostQueueEntries) return;
  producer_ = producer;
  if (qp_.state() >= QpState::kSendQueueError) return flush();
  qp_.wake();
}

// Checks the keys of the WQE just fetched, and returns how long its first payload takes to read.
Time Requester::check_sources() {
  Time latency{};
  if (awaits_response(wqe_->opcode)) return latency;
  for (const Segment& segment : wqe_->data.segments) {
    if (segment.is_inline) continue;
    if (const auto mapping = qp_.dma().resolve(segment, kLocalRead)) {
      latency = std::max(latency, qp_.read_latency(*mapping, segment.length));
    } else {
      wqe_->error = Syndrome::kLocalProtection;
    }
  }
  return latency;
}

bool Requester::fetch_next() {
  if (unfetched_ == producer_) {
    starved_ = true;
    return false;
  }
  if (!wqe_) wqe_ = std::make_unique<SendWqe>();
  fetch_send(qp_.spec(), qp_.number(), unfetched_, *wqe_);
  wqe_valid_ = true;
  const std::uint32_t posted = WqeIndex(producer_.value() - unfetched_.value()).value();
  if (wqe_->blocks > posted) wqe_->error = Syndrome::kLocalQpOperation;
  if (qp_.is_datagram() && wqe_->error == Syndrome::kNone && wqe_->data.length > qp_.attributes().mtu)
    wqe_->error = Syndrome::kLocalLength;
  unfetched_ = unfetched_ + std::min<std::uint32_t>(wqe_->blocks, posted);
  const Time latency = wqe_->error == Syndrome::kNone ? check_sources() : Time{};
  if (Observer* observer = qp_.nic().observer()) observer->fetched(qp_, *wqe_);

  const Time now = qp_.nic().now();
  not_before_ = std::max({not_before_, next_message_at_, (starved_ ? now + latency : now) + qp_.stall()});
  next_message_at_ = not_before_ + qp_.nic().spec().profile.message_gap;
  starved_ = false;

  const auto length =
      static_cast<std::uint32_t>(is_atomic(wqe_->opcode) ? wqe_->atomic_bytes : wqe_->data.length);
  const bool silent = wqe_->error != Syndrome::kNone || is_local(wqe_->opcode);
  const std::uint32_t packets = silent ? 0 : qp_.packets_for(length);
  messages_.push_back({unassigned_, packets, length, wqe_->index, wqe_->opcode, wqe_->error, wqe_->signaled,
                       wqe_->fenced, wqe_->opcode == WqeOpcode::kWait || wqe_->opcode == WqeOpcode::kUmr});
  unassigned_ += packets;
  reads_ += static_cast<std::uint32_t>(awaits_response(wqe_->opcode));
  return true;
}

// False if software has overwritten the WQE before its completion.
bool Requester::load(const Message& message) {
  return (wqe_valid_ && wqe_->index == message.index && message.error == Syndrome::kNone) || reload(message);
}

bool Requester::reload(const Message& message) {
  if (!wqe_valid_ || wqe_->index != message.index) fetch_send(qp_.spec(), qp_.number(), message.index, *wqe_);
  wqe_valid_ = wqe_->error == Syndrome::kNone && wqe_->opcode == message.opcode &&
               (is_atomic(message.opcode) || wqe_->data.length == message.length);
  return wqe_valid_;
}

// False if the queue must stand still. A WAIT that names no CQ of this process passes, with an error.
bool Requester::pass_wait(Message& message) {
  CompletionQueue* cq = load(message) ? qp_.nic().find_cq(wqe_->awaited_cq, qp_.spec().space) : nullptr;
  if (cq == nullptr) message.error = Syndrome::kLocalQpOperation;
  message.waiting = cq != nullptr && !cq->has_written(wqe_->awaited_index);
  if (message.waiting) cq->waiting_qps.push_back(qp_.number());
  return !message.waiting;
}

// A window changes when the queue gets here, and not again for a retransmission.
bool Requester::pass_binding(Message& message) {
  if (message.fenced && reads_ > 0) return false;
  message.waiting = false;
  if (!load(message) || !qp_.nic().keys().bind(wqe_->binding, {qp_.spec().pd, qp_.number()}))
    message.error = Syndrome::kWindowBind;
  return true;
}

// Points a UD or DC QP at the message's destination. False if it must wait: a DC initiator finishes with one
// target before it connects to the next.
bool Requester::aim(const Message& message) {
  if (!load(message)) return true;
  if (qp_.is_datagram()) {
    // A Q_Key with its top bit set stands for the QP's own.
    header_ = {wqe_->key >> 31 != 0 ? qp_.attributes().qkey : wqe_->key, qp_.number()};
    return qp_.steer(wqe_->path, wqe_->remote_qp);
  }
  if (header_.connection != 0 && header_.key == wqe_->key && qp_.attributes().remote_qp == wqe_->remote_qp &&
      qp_.route().destination == qp_.nic().route_for(wqe_->path).destination)
    return true;
  if (cursor_ > 0) return false;
  header_ = {wqe_->key, qp_.number(), 0, ++qp_.nic().dc_connections_,
             qp_.attributes().send_psn + static_cast<std::int64_t>(next_)};
  return qp_.steer(wqe_->path, wqe_->remote_qp);
}

bool Requester::held_back(const Message& message) const {
  if (next_ + message.packets - unacknowledged_ >= fabric::Psn::kWindow) return true;
  // Only the newest message can wait for reads: the others have been let through before.
  if (message.first < highest_) return false;
  const std::uint32_t own = awaits_response(message.opcode) ? 1 : 0;
  return (message.fenced && reads_ > own) || (own == 1 && reads_ > qp_.attributes().max_reads);
}

Packet* Requester::next_packet() {
  if (!to_repeat_.empty()) {
    if (Packet* packet = repeat_next()) return packet;
  }
  while (qp_.state() == QpState::kReadyToSend && (cursor_ < messages_.size() || fetch_next())) {
    Message& message = messages_[cursor_];
    if (message.waiting && message.error == Syndrome::kNone &&
        !(message.opcode == WqeOpcode::kWait ? pass_wait(message) : pass_binding(message)))
      return nullptr;
    if (message.error != Syndrome::kNone) {
      if (cursor_ == 0) fail(message.error);
      return nullptr;
    }
    if (next_ >= message.end()) {
      ++cursor_;
      // Behind unanswered messages it is no progress, and must not refill the retries.
      if (message.packets == 0 && cursor_ == 1) retire();
      continue;
    }
    if (held_back(message) || !qp_.may_send(not_before_)) return nullptr;
    if (qp_.is_connectionless() && !aim(message)) return nullptr;
    if (Packet* packet = build(message, next_)) {
      note_sent(*packet, message);
      return packet;
    }
  }
  return nullptr;
}

Packet* Requester::build(Message& message, Sequence sequence) {
  if (!load(message)) {
    message.error = Syndrome::kLocalQpOperation;
    return nullptr;
  }
  const std::uint32_t mtu = qp_.attributes().mtu;
  const auto offset = static_cast<std::uint32_t>(sequence - message.first) * mtu;
  const bool one_request = awaits_response(message.opcode);
  const bool last = one_request || sequence + 1 == message.end();
  Packet* packet = qp_.make_packet(packet_opcode(message.opcode, offset == 0, last),
                                   qp_.attributes().send_psn + static_cast<std::int64_t>(sequence),
                                   one_request ? 0 : std::min(mtu, message.length - offset));
  packet->work.wqe = message.index.value();
  packet->virtual_address = wqe_->remote_address + offset;
  packet->rkey = wqe_->rkey;
  packet->dma_length = message.length - offset;
  if (last) {
    packet->ack_request = true;
    packet->solicited = wqe_->solicited;
    packet->immediate = wqe_->immediate;
    packet->atomic = wqe_->atomic;
  }
  if (!qp_.dma().gather(wqe_->data, offset, *packet)) {
    qp_.nic().packets().release(packet);
    message.error = Syndrome::kLocalProtection;
    return nullptr;
  }
  packet->header.xrc_srq = wqe_->xrc_srq;
  return packet;
}

void Requester::note_sent(Packet& packet, const Message& message) {
  if (next_ < highest_ && qp_.nic().observer() != nullptr) qp_.nic().observer()->retransmitted(qp_);
  next_ = awaits_response(message.opcode) ? message.end() : next_ + 1;
  highest_ = std::max(highest_, next_);
  if (!qp_.is_reliable()) {
    packet.ack_request = false;
    unacknowledged_ = next_;
    return retire();
  }
  packet.ack_request = packet.ack_request || ++since_ack_request_ >= qp_.nic().spec().profile.ack_every;
  if (!packet.ack_request) return;
  since_ack_request_ = 0;
  awaited_ = next_;
  if (deadline_ == kNever) restart_timer();
}

// The timer runs while a packet that asked for a response has none. One event at a time chases the deadline.
void Requester::restart_timer() {
  const unsigned exponent = qp_.attributes().timeout;
  if (awaited_ <= unacknowledged_ || exponent == 0) {
    deadline_ = kNever;
    return;
  }
  deadline_ = qp_.nic().now() + 4096ns * (std::int64_t{1} << exponent);
  if (deadline_ < timer_at_) qp_.schedule(timer_at_ = deadline_, QueuePair::Event::kAckTimer);
}

void Requester::timer_fired() {
  const Time now = qp_.nic().now();
  if (now != timer_at_) return;
  timer_at_ = kNever;
  if (deadline_ == kNever || qp_.state() != QpState::kReadyToSend) return;
  if (deadline_ > now) return qp_.schedule(timer_at_ = deadline_, QueuePair::Event::kAckTimer);
  ++qp_.nic().count().local_ack_timeout_err;
  retry();
}

void Requester::receive(const Packet& response) {
  const std::int32_t ahead =
      response.psn - (qp_.attributes().send_psn + static_cast<std::int64_t>(unacknowledged_));
  const Sequence sequence = unacknowledged_ + static_cast<Sequence>(ahead);
  if (response.opcode == Opcode::kAcknowledge && response.dma_length > 0) {
    ++qp_.nic().count().packet_seq_err;
    to_repeat_.push_back({sequence, sequence + response.dma_length});
    return qp_.wake();
  }
  if (ahead < 0 || sequence >= highest_) return;
  if (take(response, sequence)) {
    if (early_) take_early();
  } else if (qp_.route().reorderable) {
    keep_early(response, sequence);
  } else {
    response_missed();
  }
}

bool Requester::take(const Packet& response, Sequence sequence) {
  const bool plain = response.opcode == Opcode::kAcknowledge;
  const bool positive = plain && response.syndrome <= aeth::kAck;
  // Every response acknowledges all that came before it.
  const bool in_order = acknowledge(positive ? sequence + 1 : sequence);
  if (qp_.state() != QpState::kReadyToSend) return true;
  if (in_order && !plain) receive_data(sequence, response);
  if (in_order && plain && !positive) receive_nak(response.syndrome);
  return in_order;
}

// False if a read or atomic before `next` still lacks its response, which no ACK can replace.
bool Requester::acknowledge(Sequence next) {
  Sequence reached = next;
  for (std::size_t at = 0; reads_ > 0 && at < messages_.size() && messages_[at].first < next; ++at) {
    if (!awaits_response(messages_[at].opcode)) continue;
    reached = std::max(messages_[at].first, unacknowledged_);
    break;
  }
  if (reached > unacknowledged_) {
    unacknowledged_ = reached;
    retire();
  }
  return reached == next;
}

// Follows any progress: completes what has been acknowledged.
void Requester::retire() {
  bool retired = false;
  while (!messages_.empty() && messages_.front().end() <= unacknowledged_ &&
         messages_.front().error == Syndrome::kNone && !messages_.front().waiting) {
    const Message message = messages_.pop_front();
    reads_ -= static_cast<std::uint32_t>(awaits_response(message.opcode));
    cursor_ -= static_cast<std::size_t>(cursor_ > 0);
    if (message.signaled) complete(message, Syndrome::kNone);
    retired = true;
  }
  next_ = std::max(next_, unacknowledged_);
  rewound_ = false;
  start();
  restart_timer();
  // One that waits for its rate limit has an alarm set.
  if (retired || (cursor_ < messages_.size() && qp_.wake_at_ == kNever)) qp_.wake();
}

void Requester::receive_data(Sequence sequence, const Packet& response) {
  const Message& message = messages_.front();
  const std::uint32_t mtu = qp_.attributes().mtu;
  const auto offset = static_cast<std::uint32_t>(sequence - message.first) * mtu;
  const bool atomic = response.opcode == Opcode::kAtomicAcknowledge;
  if (atomic ? !is_atomic(message.opcode) : message.opcode != WqeOpcode::kRead) {
    return fail(Syndrome::kBadResponse);
  }
  if (!atomic && response.payload_bytes != std::min(mtu, message.length - offset)) {
    return fail(Syndrome::kLocalLength);
  }
  if (!load(message)) return fail(Syndrome::kLocalQpOperation);
  const bool placed = atomic ? qp_.dma().scatter_word(wqe_->data, response.atomic.swap_or_add, message.length)
                             : qp_.dma().scatter(wqe_->data, offset, response);
  if (!placed) return fail(Syndrome::kLocalProtection);
  ++unacknowledged_;
  retire();
}

void Requester::receive_nak(std::uint8_t syndrome) {
  switch (syndrome) {
    case aeth::kNakSequence: ++qp_.nic().count().packet_seq_err; return retry();
    case aeth::kNakInvalidRequest: return fail(Syndrome::kRemoteInvalidRequest);
    case aeth::kNakRemoteAccess: return fail(Syndrome::kRemoteAccess);
    case aeth::kNakRemoteOperation: return fail(Syndrome::kRemoteOperation);
    default: break;
  }
  if (syndrome >> 5 != aeth::kRnrNak >> 5) return fail(Syndrome::kBadResponse);
  ++qp_.nic().count().rnr_nak_retry_err;
  if (rnr_retries_ == 0) return fail(Syndrome::kRnrRetriesExceeded);
  if (rnr_retries_ != kEndlessRnrRetries) --rnr_retries_;
  not_before_ = qp_.nic().now() + rnr_delay(syndrome - aeth::kRnrNak);
  rewind();
}

// An implied NAK. All responses behind the lost one imply it again, so only the first counts.
void Requester::response_missed() {
  if (rewound_) return;
  ++qp_.nic().count().implied_nak_seq_err;
  retry();
}

void Requester::retry() {
  if (retries_ == 0) return fail(Syndrome::kRetriesExceeded);
  --retries_;
  rewind();
}

void Requester::rewind() {
  next_ = awaited_ = unacknowledged_;
  to_repeat_.clear();
  cursor_ = 0;
  wqe_valid_ = false;
  rewound_ = true;
  deadline_ = kNever;
  // If the first packet alone gets through, its ACK still counts as progress.
  since_ack_request_ = qp_.nic().spec().profile.ack_every;
  qp_.wake();
}

void Requester::complete(const Message& message, Syndrome syndrome) {
  qp_.complete({.opcode = syndrome == Syndrome::kNone ? CqeOpcode::kRequester : CqeOpcode::kRequesterError,
                .wqe_opcode = message.opcode,
                .syndrome = syndrome,
                .index = message.index,
                .bytes = message.length});
}

void Requester::fail(Syndrome syndrome) {
  complete(messages_.pop_front(), syndrome);
  qp_.fail_send_queue();
}

// Every WQE gets an error CQE, signaled or not.
void Requester::flush() {
  while (!messages_.empty() || fetch_next()) complete(messages_.pop_front(), Syndrome::kFlushed);
  cursor_ = reads_ = 0;
  unacknowledged_ = next_ = highest_ = unassigned_;
}

}  // namespace verbatim::nic
