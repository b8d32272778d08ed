// The responder of RC, XRC and DC. An early request is one that has arrived ahead of its turn: see
// reliable_responder_reordering.cpp. Section numbers refer to volume 1 of the InfiniBand Architecture
// Specification.
#include "emu/nic/transport/ib/reliable_responder.hpp"

#include <algorithm>

#include "emu/nic/transport/ib/connection.hpp"

namespace verbatim::nic {
namespace {

using fabric::Opcode;
using fabric::Operation;
using fabric::Packet;
using fabric::Psn;
using fabric::RdmaHeaders;

Opcode read_response_opcode(bool is_first, bool is_last) {
  if (is_first) return is_last ? Opcode::kReadResponseOnly : Opcode::kReadResponseFirst;
  return is_last ? Opcode::kReadResponseLast : Opcode::kReadResponseMiddle;
}

// The word to write back. A compare-and-swap that does not match writes nothing.
std::optional<std::uint64_t> apply_atomic(const fabric::AtomicHeader& operands, std::uint64_t word) {
  if (const auto* add = std::get_if<fabric::FetchAdd>(&operands)) return add->apply(word);
  const auto& swap = std::get<fabric::CompareSwap>(operands);
  return swap.matches(word) ? std::optional(swap.apply(word)) : std::nullopt;
}

}  // namespace

void ReliableResponder::start() {
  const NicSpec& nic = qp_.nic_spec();
  expected_psn_ = qp_.attributes().receive_psn;
  holds_early_requests_ = !qp_.is_connectionless() && (nic.out_of_order || nic.selective_repeat);
  if (holds_early_requests_) receiver_.expect_reordering();
}

// Requests: section 9.7.4.

void ReliableResponder::receive(const Packet& request) {
  const std::int32_t distance = request.rdma().psn - expected_psn_;
  if (distance < 0) return receive_duplicate(request);
  if (distance > 0)
    return receive_out_of_sequence(request, expected_sequence_ + static_cast<Sequence>(distance));
  receive_expected(request, /*is_in_memory=*/false);
  if (reordering_) process_early_requests();
}

[[gnu::noinline]] void ReliableResponder::receive_out_of_sequence(const Packet& request, Sequence sequence) {
  ++qp_.counters().out_of_sequence;
  if (holds_early_requests_) return hold_early_request(request, sequence);
  if (state_ == State::kInSequence) acknowledge(expected_psn_, aeth::kNakSequence);
  state_ = State::kNakSent;
}

// A read takes one PSN for each packet of its response.
std::uint32_t ReliableResponder::psns_taken_by(const Packet& request) const {
  const RdmaHeaders& headers = request.rdma();
  return headers.opcode == Opcode::kReadRequest ? qp_.packets_for(headers.remote.length) : 1;
}

// With `is_in_memory`, the request arrived early and its payload was placed then.
void ReliableResponder::receive_expected(const Packet& request, bool is_in_memory) {
  const RdmaHeaders& headers = request.rdma();
  const aeth::Syndrome result = execute(request, is_in_memory);
  if (result != aeth::kAck) {
    state_ = State::kNakSent;
    if (aeth::is_fatal(result)) return fail(headers.psn, result);
    return acknowledge(headers.psn, result);
  }
  state_ = State::kInSequence;
  const std::uint32_t psns = psns_taken_by(request);
  expected_psn_ = expected_psn_ + psns;
  expected_sequence_ += psns;
  if (request.part.is_last) ++msn_;
  if (!request.part.carries_data) {
    responses_.back().msn = msn_;  // the response to a read or an atomic counts its own request
  } else if (headers.ack_request) {
    acknowledge(headers.psn, aeth::kAck);
  }
}

aeth::Syndrome ReliableResponder::execute(const Packet& request, bool is_in_memory) {
  if (const aeth::Syndrome result = receiver_.validate(request); result != aeth::kAck) return result;
  if (request.part.carries_data) return receiver_.place(request, is_in_memory);
  receiver_.report_execution(request);
  if (request.rdma().opcode == Opcode::kReadRequest) {
    ++qp_.counters().rx_read_requests;
    return execute_read(request.rdma());
  }
  ++qp_.counters().rx_atomic_requests;
  return execute_atomic(request.rdma());
}

bool ReliableResponder::can_accept_read_or_atomic(Access access) const {
  return (qp_.attributes().access & access) != 0 && pending_reads_ < qp_.attributes().max_responses;
}

// Section 9.7.5.1.3. The memory is read later, packet by packet, as the response is sent.
aeth::Syndrome ReliableResponder::execute_read(const RdmaHeaders& request) {
  if (!can_accept_read_or_atomic(kRemoteRead)) return aeth::kNakInvalidRequest;
  const std::uint32_t length = request.remote.length;
  Time ready_at = qp_.now();
  if (length > 0) {
    const auto mapping = qp_.dma(receiver_.pd()).resolve(segment_of(request.remote), kRemoteRead);
    if (!mapping) return aeth::kNakRemoteAccess;
    ready_at += qp_.read_latency(*mapping, length) + qp_.nic_spec().profile.long_read_delay(length);
  }
  queue_response({.type = Response::Type::kRead,
                  .psn = request.psn,
                  .not_before = ready_at,
                  .read_source = request.remote,
                  .read_pd = receiver_.pd()});
  return aeth::kAck;
}

// Section 9.4.5. The result is saved, so that a duplicate is answered without being executed again.
aeth::Syndrome ReliableResponder::execute_atomic(const RdmaHeaders& request) {
  const std::uint32_t size = request.remote.length;  // 8, or 4 with mlx5's extended atomics
  if (!can_accept_read_or_atomic(kRemoteAtomic) || request.remote.address % size != 0)
    return aeth::kNakInvalidRequest;
  const auto mapping = qp_.dma(receiver_.pd()).resolve(segment_of(request.remote), kRemoteAtomic);
  const memory::Actor actor = nic_actor(qp_.number());
  std::uint64_t word = 0;
  const auto bytes = std::as_writable_bytes(std::span(&word, 1)).first(size);
  if (!mapping || !mapping->space->read(mapping->address, bytes, actor)) return aeth::kNakRemoteAccess;
  const std::uint64_t original = word;
  if (const auto result = apply_atomic(request.atomic, original)) {
    word = *result;
    if (!mapping->space->write(mapping->address, bytes, actor)) return aeth::kNakRemoteAccess;
  }
  if (saved_atomics_.size() == kMaxReads) saved_atomics_.pop_front();
  saved_atomics_.push_back({.psn = request.psn, .original = original});
  queue_atomic_response(saved_atomics_.back());
  return aeth::kAck;
}

// Section 9.7.5.1.4.
[[gnu::noinline]] void ReliableResponder::receive_duplicate(const Packet& request) {
  const RdmaHeaders& headers = request.rdma();
  ++qp_.counters().duplicate_request;
  if (request.part.carries_data) {
    const Psn last_executed = expected_psn_ + -1;
    if (headers.ack_request) acknowledge(last_executed, aeth::kAck);
    return;
  }
  // The requester has gone back, and will ask again for everything from here on.
  cancel_responses_from(headers.psn);
  state_ = State::kInSequence;
  if (traits(headers.opcode).operation == Operation::kRead) {
    aeth::Syndrome result = receiver_.check_addressing(headers);
    if (result == aeth::kAck) result = execute_read(headers);
    if (result != aeth::kAck) fail(headers.psn, result);
    return;
  }
  for (std::size_t index = 0; index < saved_atomics_.size(); ++index) {
    if (saved_atomics_[index].psn == headers.psn) return queue_atomic_response(saved_atomics_[index]);
  }
}

// Section 9.9.3. The responses that are already queued still go out, and the NAK behind them.
void ReliableResponder::fail(Psn psn, aeth::Syndrome syndrome) {
  const bool is_access_error = syndrome == aeth::kNakRemoteAccess;
  acknowledge(psn, syndrome);
  if (is_access_error) ++qp_.counters().resp_remote_access_errors;
  // Software learns of the error from an event, unless a receive's CQE reports it.
  if (!qp_.receive_queue().has_failed())
    qp_.raise_async_event(is_access_error ? AsyncEvent::kQpAccessError : AsyncEvent::kQpRequestError);
  qp_.fail();
}

// Responses: section 9.7.5.

Packet* ReliableResponder::make_response(Opcode opcode, Psn psn, aeth::Syndrome syndrome, std::uint32_t msn,
                                         std::uint32_t payload_bytes) {
  Packet* packet = make_ib_packet(qp_, opcode, psn, payload_bytes);
  packet->rdma().aeth = {.syndrome = syndrome, .msn = msn & fabric::k24Bits};
  return packet;
}

// An ACK or a NAK must not overtake the responses to earlier requests.
void ReliableResponder::acknowledge(Psn psn, aeth::Syndrome syndrome) {
  if (responses_.empty()) return qp_.send_now(make_response(Opcode::kAcknowledge, psn, syndrome, msn_));
  queue_response({.type = Response::Type::kAcknowledge, .syndrome = syndrome, .psn = psn});
}

[[gnu::noinline]] void ReliableResponder::queue_response(const Response& response) {
  if (response.type != Response::Type::kAcknowledge) ++pending_reads_;
  responses_.push_back(response);
  responses_.back().msn = msn_;
  qp_.wake();
}

void ReliableResponder::queue_atomic_response(const SavedAtomic& atomic) {
  queue_response({.type = Response::Type::kAtomic,
                  .psn = atomic.psn,
                  .not_before = qp_.now() + qp_.nic_spec().profile.host_read,
                  .atomic_original = atomic.original});
}

void ReliableResponder::cancel_responses_from(Psn psn) {
  while (!responses_.empty()) {
    const Response& newest = responses_.back();
    const std::uint32_t psns =
        newest.type == Response::Type::kRead ? qp_.packets_for(newest.read_source.length) : 1;
    const Psn end = newest.psn + psns;
    if (end - psn <= 0) return;
    if (newest.type != Response::Type::kAcknowledge) --pending_reads_;
    responses_.pop_back();
  }
}

[[gnu::noinline]] Packet* ReliableResponder::next_queued_response() {
  if (!qp_.may_send(responses_.front().not_before)) return nullptr;
  if (responses_.front().type == Response::Type::kRead) return next_read_response(responses_.front());
  const Response response = responses_.pop_front();
  if (response.type == Response::Type::kAcknowledge)
    return make_response(Opcode::kAcknowledge, response.psn, response.syndrome, response.msn);
  --pending_reads_;
  Packet* packet = make_response(Opcode::kAtomicAcknowledge, response.psn, aeth::kAck, response.msn);
  packet->rdma().atomic = fabric::AtomicResult{response.atomic_original};
  return packet;
}

Packet* ReliableResponder::next_read_response(Response& read) {
  const std::uint32_t mtu = qp_.attributes().mtu;
  const std::uint32_t offset = read.read_bytes_sent;
  const std::uint32_t bytes = std::min(mtu, read.read_source.length - offset);
  const bool is_last = offset + bytes == read.read_source.length;
  const Psn psn = read.psn + offset / mtu;
  Packet* packet = make_response(read_response_opcode(/*is_first=*/offset == 0, is_last), psn, aeth::kAck,
                                 read.msn, bytes);
  if (!qp_.dma(read.read_pd).read_remote(segment_of(read.read_source), offset, *packet)) {
    // The memory has been deregistered since the request was checked.
    qp_.packets().release(packet);
    responses_.clear();
    pending_reads_ = 0;
    fail(psn, aeth::kNakRemoteAccess);
    return nullptr;
  }
  read.read_bytes_sent += bytes;
  if (is_last) {
    responses_.pop_front();
    --pending_reads_;
  }
  return packet;
}

}  // namespace verbatim::nic
