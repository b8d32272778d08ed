// Checks request packets, and places sends and writes in memory. A step returns kAck, or the NAK to answer
// with. Section numbers refer to volume 1 of the InfiniBand Architecture Specification.
#include "emu/nic/transport/ib/message_receiver.hpp"

#include "emu/nic/port/frame.hpp"

namespace verbatim::nic {
namespace {

using fabric::Operation;
using fabric::Packet;
using fabric::RdmaHeaders;

// A UD receive buffer begins with 40 bytes for the GRH or the IP header, whether the packet has one or not.
bool has_route_header(const Packet& request) {
  return request.rdma().service == fabric::Service::kUd &&
         request.route.framing != fabric::Framing::kInfiniBand;
}

}  // namespace

// Section 9.7.4.1.3.
bool MessageReceiver::is_opcode_in_sequence(const fabric::OpcodeTraits& opcode) const {
  if (state_ == State::kBetweenMessages) return opcode.is_first;
  return !opcode.is_first &&
         opcode.operation == (state_ == State::kInSend ? Operation::kSend : Operation::kWrite);
}

aeth::Syndrome MessageReceiver::validate(const Packet& request) {
  const RdmaHeaders& headers = request.rdma();
  if (const aeth::Syndrome result = check_addressing(headers); result != aeth::kAck) return result;
  const fabric::OpcodeTraits& opcode = traits(headers.opcode);
  // Section 9.7.4.1.6. Two ends that disagree on the path MTU fail here. Only a message of one packet may be
  // empty.
  const std::uint32_t mtu = qp_.attributes().mtu;
  const bool has_valid_length =
      opcode.is_last ? request.payload_bytes <= mtu && (request.payload_bytes > 0 || opcode.is_first)
                     : request.payload_bytes == mtu;
  if (!is_opcode_in_sequence(opcode) || !has_valid_length) return aeth::kNakInvalidRequest;
  if (opcode.is_first) received_bytes_ = 0;
  return aeth::kAck;
}

aeth::Syndrome MessageReceiver::place(const Packet& request, bool is_in_memory) {
  const fabric::OpcodeTraits& opcode = traits(request.rdma().opcode);
  const bool is_write = opcode.operation == Operation::kWrite;
  const aeth::Syndrome result = is_write ? place_write(request, is_in_memory) : place_send(request);
  if (result != aeth::kAck) return result;
  if (opcode.is_last) {
    state_ = State::kBetweenMessages;
  } else {
    state_ = is_write ? State::kInWrite : State::kInSend;
  }
  return aeth::kAck;
}

// Section 9.7.5.2.8.
aeth::Syndrome MessageReceiver::receiver_not_ready() const {
  ++qp_.counters().out_of_buffer;
  return aeth::kRnrNak | qp_.attributes().min_rnr_timer;
}

bool MessageReceiver::scatter_send(const Packet& request, const ReceiveWqe& receive) const {
  const Dma dma = qp_.dma(receive.pd);
  if (has_route_header(request)) {
    const RouteHeader header = route_header_of(request, qp_.groups());
    if (!dma.scatter_bytes(receive.data, std::as_bytes(std::span(header)))) return false;
  }
  return dma.scatter(receive.data, received_bytes_, request);
}

// Section 9.9.3 says which error goes to each end.
[[gnu::noinline]] aeth::Syndrome MessageReceiver::place_send(const Packet& request) {
  ReceiveQueue& queue = qp_.receive_queue();
  const auto fail = [&](Syndrome local, aeth::Syndrome remote) {
    queue.fail(local);
    return remote;
  };
  const ReceiveWqe* receive = queue.claim();
  if (receive == nullptr) return receiver_not_ready();
  if (!receive->is_readable) return fail(Syndrome::kLocalProtection, aeth::kNakRemoteOperation);
  if (qp_.is_datagram()) received_bytes_ = sizeof(RouteHeader);
  if (received_bytes_ + request.payload_bytes > receive->data.length)
    return fail(Syndrome::kLocalLength, aeth::kNakInvalidRequest);

  report_execution(request, &receive->data);
  if (!scatter_send(request, *receive)) return fail(Syndrome::kLocalProtection, aeth::kNakRemoteOperation);
  received_bytes_ += request.payload_bytes;

  const fabric::OpcodeTraits& opcode = traits(request.rdma().opcode);
  if (opcode.has_invalidate) {
    if (!qp_.keys().invalidate(request.rdma().invalidate_key, {.pd = pd_, .qp = qp_.number()}))
      return fail(Syndrome::kLocalAccess, aeth::kNakRemoteAccess);
    complete_receive(CqeOpcode::kSendInvalidate, request);
  } else if (opcode.is_last) {
    complete_receive(opcode.has_immediate ? CqeOpcode::kSendImmediate : CqeOpcode::kSend, request);
  }
  return aeth::kAck;
}

// Section 9.7.4.1.5. If the QP does not allow the access, that is an invalid request. If the memory region
// does not, it is a remote access error.
aeth::Syndrome MessageReceiver::place_write(const Packet& request, bool is_in_memory) {
  const fabric::OpcodeTraits& opcode = traits(request.rdma().opcode);
  if (!is_in_memory) report_execution(request);
  if ((qp_.attributes().access & kRemoteWrite) == 0) return aeth::kNakInvalidRequest;
  if (opcode.has_immediate && qp_.receive_queue().claim() == nullptr) return receiver_not_ready();
  if (opcode.is_first) write_target_ = request.rdma().remote;
  const std::uint64_t total_bytes = received_bytes_ + request.payload_bytes;
  const bool has_valid_length =
      opcode.is_last ? total_bytes == write_target_.length : total_bytes < write_target_.length;
  if (!has_valid_length) return aeth::kNakInvalidRequest;

  // The whole range is checked before its first byte is written.
  const Dma dma = qp_.dma(pd_);
  Segment range = segment_of(write_target_);
  const bool is_allowed = !opcode.is_first || range.length == 0 || dma.resolve(range, kRemoteWrite);
  // The address space may hold a write back, to combine it with the later packets of the range. With
  // reordering those may be in memory already, so the range is made to end with this packet.
  if (expects_reordering_) range.length = static_cast<std::uint32_t>(total_bytes);
  if (!is_allowed || (!is_in_memory && !dma.write_remote(range, received_bytes_, request))) {
    if (opcode.has_immediate) qp_.receive_queue().fail(Syndrome::kLocalAccess);
    return aeth::kNakRemoteAccess;
  }
  received_bytes_ = total_bytes;
  qp_.counters().written_bytes += request.payload_bytes;
  if (opcode.is_last) ++qp_.counters().rx_write_requests;
  if (opcode.has_immediate) complete_receive(CqeOpcode::kWriteImmediate, request);
  return aeth::kAck;
}

// Only a packet of an RC write is placed early, and never the last one of its message. So a flag or a signal
// behind a write still means that the data has arrived.
bool MessageReceiver::place_out_of_order(const Packet& request) {
  const RdmaHeaders& headers = request.rdma();
  const fabric::OpcodeTraits& opcode = traits(headers.opcode);
  if (opcode.operation != Operation::kWrite || opcode.is_last || headers.service != fabric::Service::kRc)
    return false;
  const bool is_valid = (qp_.attributes().access & kRemoteWrite) != 0 &&
                        request.payload_bytes == qp_.attributes().mtu &&
                        request.payload_bytes < headers.remote.length;
  const Dma dma = qp_.dma(pd_);
  Segment range = segment_of(headers.remote);
  if (!is_valid || !dma.resolve(range, kRemoteWrite)) return false;
  range.length = request.payload_bytes;
  if (!dma.write_remote(range, /*offset=*/0, request)) return false;
  report_execution(request);
  return true;
}

[[gnu::noinline]] void MessageReceiver::complete_receive(CqeOpcode opcode, const Packet& last_packet) {
  const RdmaHeaders& headers = last_packet.rdma();
  const fabric::Route& route = last_packet.route;
  const bool is_on_infiniband = is_infiniband(route.framing);
  qp_.receive_queue().complete({.opcode = opcode,
                                .solicited = headers.solicited,
                                .bytes = static_cast<std::uint32_t>(received_bytes_),
                                .immediate = headers.immediate,
                                .invalidated_key = headers.invalidate_key,
                                .remote_qp = headers.source_qp,
                                .source_lid = is_on_infiniband ? lid_of(route.source) : std::uint16_t{0},
                                .service_level = is_on_infiniband ? route.service_level : std::uint8_t{0},
                                .framing = route.framing,
                                .has_route_header = has_route_header(last_packet)});
}

}  // namespace verbatim::nic
