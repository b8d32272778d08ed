#include "emu/nic/transport/responder.hpp"

#include <endian.h>

#include <algorithm>
#include <utility>

#include "emu/nic/nic.hpp"
#include "emu/nic/port/frame.hpp"
#include "emu/nic/queues/queue_pair.hpp"
#include "emu/nic/transport/acknowledge.hpp"

namespace verbatim::nic {
namespace {

using fabric::Opcode;
using fabric::Operation;
using fabric::Packet;
using fabric::Psn;

Segment remote_range(const Packet& request) {
  return {request.virtual_address, request.dma_length, request.rkey, false};
}

bool has_route_header(const Packet& request) {
  return request.service == fabric::Service::kUd && request.route.framing != fabric::Framing::kInfiniBand;
}

// On RoCE a CQE's field tells the framing instead: bit 3 for UDP, and below it GRH, IPv6 or IPv4.
std::uint8_t service_level_of(const fabric::Route& route) {
  if (is_infiniband(route.framing)) return route.service_level;
  if (!has_ip(route.framing)) return 0;
  return route.ipv4 ? 8 | 2 : 8 | 1;
}

Opcode read_response_opcode(bool first, bool last) {
  if (first) return last ? Opcode::kReadResponseOnly : Opcode::kReadResponseFirst;
  return last ? Opcode::kReadResponseLast : Opcode::kReadResponseMiddle;
}

}  // namespace

void Responder::start() {
  expected_ = qp_.attributes().receive_psn;
  pd_ = qp_.spec().pd;
  srq_ = qp_.spec().srq;
}

Dma Responder::dma() const { return qp_.dma().in(pd_); }

void Responder::receive(const Packet& request) {
  if (!qp_.is_reliable()) return receive_unreliably(request);
  const std::int32_t ahead = request.psn - expected_;
  if (ahead < 0) return repeat(request);
  if (ahead > 0) {
    ++qp_.nic().count().out_of_sequence;
    if (qp_.keeps_early_packets_) return keep_early(request, executed_ + static_cast<std::uint64_t>(ahead));
    if (!nak_sent_) acknowledge(expected_, aeth::kNakSequence);
    nak_sent_ = true;
    return;
  }
  take_turn(request);
  if (early_) take_early();
}

std::uint32_t Responder::psns_of(const Packet& request) const {
  return request.opcode == Opcode::kReadRequest ? qp_.packets_for(request.dma_length) : 1;
}

void Responder::take_turn(const Packet& request) {
  const Outcome outcome = execute(request);
  nak_sent_ = outcome != aeth::kAck;
  if (outcome >= aeth::kNakInvalidRequest) return refuse(request.psn, outcome);
  if (nak_sent_) return acknowledge(request.psn, outcome);

  const fabric::OpcodeTraits& kind = traits(request.opcode);
  expected_ = expected_ + psns_of(request);
  executed_ += psns_of(request);
  in_message_ = !kind.last;
  operation_ = kind.operation;
  msn_ += static_cast<std::uint32_t>(kind.last);
  if (request.ack_request && kind.carries_data()) acknowledge(request.psn, aeth::kAck);
}

// A message that lacks a packet, or is refused, is dropped without a word. Its receive serves the next one.
void Responder::receive_unreliably(const Packet& request) {
  const fabric::OpcodeTraits& kind = traits(request.opcode);
  if (kind.first || request.psn != expected_) in_message_ = false;
  expected_ = request.psn + 1;
  in_message_ = execute(request) == aeth::kAck && !kind.last;
  operation_ = kind.operation;
  if (receive_failed_) qp_.fail();
}

// An XRC request names its SRQ, and that brings the protection domain.
Responder::Outcome Responder::admit(const Packet& request) {
  if (request.service == fabric::Service::kDc)
    return request.header.key == qp_.spec().dc_key ? aeth::kAck : aeth::kNakRemoteAccess;
  if (request.service != fabric::Service::kXrc) return aeth::kAck;
  const SharedReceiveQueue* srq = qp_.nic().find_srq(request.header.xrc_srq);
  if (srq == nullptr || srq->spec().xrcd == 0 || srq->spec().xrcd != qp_.spec().xrcd)
    return aeth::kNakInvalidRequest;
  srq_ = request.header.xrc_srq;
  pd_ = srq->spec().pd;
  return aeth::kAck;
}

Responder::Outcome Responder::execute(const Packet& request) {
  if (const Outcome outcome = admit(request); outcome != aeth::kAck) return outcome;
  const fabric::OpcodeTraits& kind = traits(request.opcode);
  const bool in_sequence = in_message_ ? !kind.first && kind.operation == operation_ : kind.first;
  // Ends that disagree on the path MTU fail here.
  const std::uint32_t mtu = qp_.attributes().mtu;
  const bool sized = kind.last ? request.payload_bytes <= mtu : request.payload_bytes == mtu;
  if (!in_sequence || !sized) return aeth::kNakInvalidRequest;
  if (kind.first) received_ = 0;
  if (kind.operation != Operation::kSend && !request.placed) tell_observer(request, nullptr);
  switch (kind.operation) {
    case Operation::kSend: return execute_send(request);
    case Operation::kWrite: return execute_write(request);
    case Operation::kRead: ++qp_.nic().count().rx_read_requests; return execute_read(request);
    case Operation::kAtomic: ++qp_.nic().count().rx_atomic_requests; return execute_atomic(request);
    default: return aeth::kNakInvalidRequest;
  }
}

void Responder::tell_observer(const Packet& request, const ScatterList* receive) const {
  if (qp_.spec().space->observed()) qp_.nic().observer()->executing(qp_, request, receive, received_);
}

Responder::Outcome Responder::execute_send(const Packet& request) {
  const fabric::OpcodeTraits& kind = traits(request.opcode);
  if (!hold_receive()) return not_ready();
  if (qp_.is_datagram()) received_ = sizeof(RouteHeader);
  if (receive_.readable && received_ + request.payload_bytes > receive_.data.length) {
    fail_receive(Syndrome::kLocalLength);
    return aeth::kNakInvalidRequest;
  }
  if (receive_.readable) tell_observer(request, &receive_.data);
  const Dma local = qp_.dma().in(receive_.pd);
  const auto place_header = [&] {
    const RouteHeader header = route_header_of(request, qp_.nic().groups());
    return local.scatter_bytes(receive_.data, std::as_bytes(std::span(header)));
  };
  if (!receive_.readable || (has_route_header(request) && !place_header()) ||
      !local.scatter(receive_.data, received_, request)) {
    fail_receive(Syndrome::kLocalProtection);
    return aeth::kNakRemoteOperation;
  }
  received_ += request.payload_bytes;
  if (kind.invalidate && !qp_.nic().keys().invalidate(be32toh(request.immediate), {pd_, qp_.number()})) {
    fail_receive(Syndrome::kLocalAccess);
    return aeth::kNakRemoteAccess;
  }
  const CqeOpcode plain = kind.invalidate ? CqeOpcode::kSendInvalidate : CqeOpcode::kSend;
  if (kind.last) complete_receive(kind.immediate ? CqeOpcode::kSendImmediate : plain, request);
  return aeth::kAck;
}

// A right that the QP withholds makes an invalid request; one that the region withholds, an access error.
Responder::Outcome Responder::execute_write(const Packet& request) {
  const fabric::OpcodeTraits& kind = traits(request.opcode);
  if ((qp_.attributes().access & kRemoteWrite) == 0) return aeth::kNakInvalidRequest;
  if (kind.immediate && !hold_receive()) return not_ready();
  if (kind.first) target_ = remote_range(request);
  const std::uint64_t total = received_ + request.payload_bytes;
  if (kind.last ? total != target_.length : total >= target_.length) return aeth::kNakInvalidRequest;
  // The whole range is checked before its first byte is written. Where later packets may have been placed
  // already, this one must not wait in a batch for them.
  Segment range = target_;
  if (qp_.keeps_early_packets_) range.length = static_cast<std::uint32_t>(total);
  if ((kind.first && target_.length > 0 && !dma().resolve(target_, kRemoteWrite)) ||
      (!request.placed && !dma().write_remote(range, received_, request))) {
    if (kind.immediate) fail_receive(Syndrome::kLocalAccess);
    return aeth::kNakRemoteAccess;
  }
  received_ = total;
  qp_.nic().count().written_bytes += request.payload_bytes;
  qp_.nic().count().rx_write_requests += static_cast<std::uint64_t>(kind.last);
  if (kind.immediate) complete_receive(CqeOpcode::kWriteImmediate, request);
  return aeth::kAck;
}

Responder::Outcome Responder::execute_read(const Packet& request) {
  if ((qp_.attributes().access & kRemoteRead) == 0 || unanswered_ >= qp_.attributes().max_responses) {
    return aeth::kNakInvalidRequest;
  }
  const Segment source = remote_range(request);
  Time ready = qp_.nic().now();
  if (source.length > 0) {
    const auto mapping = dma().resolve(source, kRemoteRead);
    if (!mapping) return aeth::kNakRemoteAccess;
    constexpr std::uint32_t kLong = 64 << 10;
    ready += qp_.read_latency(*mapping, source.length) +
             qp_.nic().spec().profile.long_read * std::min(source.length, kLong) / kLong;
  }
  respond({Opcode::kReadRequest, aeth::kAck, request.psn, 0, source, 0, ready, pd_});
  return aeth::kAck;
}

Responder::Outcome Responder::execute_atomic(const Packet& request) {
  const std::uint32_t size = request.dma_length == 4 ? 4 : 8;
  if ((qp_.attributes().access & kRemoteAtomic) == 0 || request.virtual_address % size != 0 ||
      unanswered_ >= qp_.attributes().max_responses) {
    return aeth::kNakInvalidRequest;
  }
  const auto mapping = dma().resolve({request.virtual_address, size, request.rkey, false}, kRemoteAtomic);
  const memory::Actor actor{memory::Actor::Kind::kNic, qp_.number()};
  std::uint64_t word = 0;
  const auto bytes = std::as_writable_bytes(std::span(&word, 1)).first(size);
  if (!mapping || !mapping->space->read(mapping->address, bytes, actor)) return aeth::kNakRemoteAccess;
  const std::uint64_t original = word;
  const bool addition = request.opcode == Opcode::kFetchAdd;
  word = addition ? request.atomic.added_to(original) : request.atomic.swapped_into(original);
  if ((addition || request.atomic.matches(original)) &&
      !mapping->space->write(mapping->address, bytes, actor))
    return aeth::kNakRemoteAccess;
  if (atomic_results_.size() == kMostReads) atomic_results_.pop_front();
  atomic_results_.push_back({request.psn, original});
  respond_to_atomic(atomic_results_.back());
  return aeth::kAck;
}

void Responder::repeat(const Packet& duplicate) {
  const fabric::OpcodeTraits& kind = traits(duplicate.opcode);
  ++qp_.nic().count().duplicate_request;
  if (kind.carries_data()) {
    if (duplicate.ack_request) acknowledge(expected_ + -1, aeth::kAck);
    return;
  }
  // The requester has gone back, and will ask again for everything from here on.
  while (!responses_.empty()) {
    const Response& newest = responses_.back();
    const std::uint32_t psns =
        newest.opcode == Opcode::kReadRequest ? qp_.packets_for(newest.source.length) : 1;
    if (newest.psn + psns - duplicate.psn <= 0) break;
    unanswered_ -= static_cast<std::uint32_t>(newest.opcode != Opcode::kAcknowledge);
    responses_.pop_back();
  }
  nak_sent_ = false;
  if (kind.operation == Operation::kRead) {
    Outcome outcome = admit(duplicate);
    if (outcome == aeth::kAck) outcome = execute_read(duplicate);
    if (outcome != aeth::kAck) refuse(duplicate.psn, outcome);
    return;
  }
  for (std::size_t at = 0; at < atomic_results_.size(); ++at) {
    if (atomic_results_[at].psn == duplicate.psn) return respond_to_atomic(atomic_results_[at]);
  }
}

// Responses already queued still go out, and the NAK behind them.
void Responder::refuse(Psn psn, Outcome outcome) {
  acknowledge(psn, outcome);
  qp_.nic().count().resp_remote_access_errors +=
      static_cast<std::uint64_t>(outcome == aeth::kNakRemoteAccess);
  // An event tells of what no receive's CQE does.
  if (!receive_failed_)
    qp_.raise(outcome == aeth::kNakRemoteAccess ? AsyncEvent::kQpAccessError : AsyncEvent::kQpRequestError);
  qp_.fail();
}

bool Responder::hold_receive() {
  const QpSpec& spec = qp_.spec();
  if (holds_receive_) return true;
  if (srq_ != 0) return holds_receive_ = qp_.nic().srq(srq_).take(qp_.number(), receive_);
  if (posted_ == consumed_ && spec.receive_entries > 0)
    posted_ = read_record(spec, qp_.number(), Record::kReceive).value_or(posted_);
  if (posted_ == consumed_) return false;
  const std::uint64_t slot = consumed_.value() & (spec.receive_entries - 1);
  receive_.pd = spec.pd;
  receive_.index = std::exchange(consumed_, consumed_ + 1);
  receive_.readable =
      fetch_scatter_list(*spec.space, spec.ring + slot * spec.receive_stride, spec.receive_stride,
                         {memory::Actor::Kind::kNic, qp_.number()}, receive_.data);
  return holds_receive_ = true;
}

Responder::Outcome Responder::not_ready() const {
  ++qp_.nic().count().out_of_buffer;
  return aeth::kRnrNak + qp_.attributes().min_rnr_timer;
}

void Responder::complete_receive(CqeOpcode opcode, const Packet& last) {
  qp_.complete(
      {.opcode = opcode,
       .solicited = last.solicited,
       .index = receive_.index,
       .bytes = static_cast<std::uint32_t>(received_),
       .immediate = opcode != CqeOpcode::kSend ? last.immediate : 0,
       .remote_qp = last.header.source_qp,
       .user_index = receive_.user_index,
       .cq = receive_.cq,
       .source_lid = is_infiniband(last.route.framing) ? lid_of(last.route.source) : std::uint16_t{0},
       .service_level = service_level_of(last.route),
       .has_route_header = has_route_header(last)});
  holds_receive_ = false;
}

void Responder::fail_receive(Syndrome syndrome) {
  qp_.complete({.opcode = CqeOpcode::kResponderError,
                .syndrome = syndrome,
                .index = receive_.index,
                .user_index = receive_.user_index,
                .cq = receive_.cq});
  holds_receive_ = false;
  receive_failed_ = true;
}

void Responder::flush() {
  // The other receives of an SRQ are left to its other QPs.
  while (holds_receive_ || (srq_ == 0 && hold_receive())) fail_receive(Syndrome::kFlushed);
  // Receives have no doorbell, yet those posted from now on must be flushed too.
  const QpSpec& spec = qp_.spec();
  std::uint32_t record = 0;
  cancel();
  if (spec.receive_entries > 0 && spec.space->load(spec.doorbell_record, record)) {
    watch(*spec.space, spec.doorbell_record, sizeof record, record);
  }
}

void Responder::acknowledge(Psn psn, Outcome outcome) {
  if (!responses_.empty()) return respond({Opcode::kAcknowledge, outcome, psn, 0, {}, 0, {}});
  Packet* packet = qp_.make_packet(Opcode::kAcknowledge, psn, 0);
  packet->syndrome = outcome;
  packet->msn = msn_;
  qp_.send_now(packet);
}

void Responder::respond(const Response& response) {
  unanswered_ += static_cast<std::uint32_t>(response.opcode != Opcode::kAcknowledge);
  responses_.push_back(response);
  qp_.wake();
}

void Responder::respond_to_atomic(const AtomicResult& result) {
  const Time ready = qp_.nic().now() + qp_.nic().spec().profile.host_read;
  respond({Opcode::kAtomicAcknowledge, aeth::kAck, result.psn, 0, {}, result.original, ready});
}

Packet* Responder::next_response() {
  if (!qp_.may_send(responses_.front().not_before)) return nullptr;
  if (responses_.front().opcode == Opcode::kReadRequest) return next_read_response(responses_.front());
  const Response response = responses_.pop_front();
  unanswered_ -= static_cast<std::uint32_t>(response.opcode != Opcode::kAcknowledge);
  Packet* packet = qp_.make_packet(response.opcode, response.psn, 0);
  packet->syndrome = response.outcome;
  packet->msn = msn_;
  packet->atomic.swap_or_add = response.original;
  return packet;
}

Packet* Responder::next_read_response(Response& response) {
  const std::uint32_t mtu = qp_.attributes().mtu;
  const std::uint32_t bytes = std::min(mtu, response.source.length - response.sent);
  const bool last = response.sent + bytes == response.source.length;
  const Psn psn = response.psn + response.sent / mtu;
  Packet* packet = qp_.make_packet(read_response_opcode(response.sent == 0, last), psn, bytes);
  packet->syndrome = aeth::kAck;
  packet->msn = msn_;
  if (!qp_.dma().in(response.pd).read_remote(response.source, response.sent, *packet)) {
    qp_.nic().packets().release(packet);
    responses_.clear();
    unanswered_ = 0;
    refuse(psn, aeth::kNakRemoteAccess);
    return nullptr;
  }
  response.sent += bytes;
  if (last) {
    responses_.pop_front();
    --unanswered_;
  }
  return packet;
}

}  // namespace verbatim::nic
