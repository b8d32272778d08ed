#include "emu/nic/transport/ib/segmenter.hpp"

#include <algorithm>

#include "emu/nic/transport/ib/connection.hpp"

namespace verbatim::nic {
namespace {

using fabric::Opcode;

// The opcode of a message's last packet, which is its only packet if it is also the first.
Opcode last_opcode(WqeOpcode request, bool is_only) {
  switch (request) {
    case WqeOpcode::kWrite: return is_only ? Opcode::kWriteOnly : Opcode::kWriteLast;
    case WqeOpcode::kWriteImmediate:
      return is_only ? Opcode::kWriteOnlyWithImmediate : Opcode::kWriteLastWithImmediate;
    case WqeOpcode::kSend: return is_only ? Opcode::kSendOnly : Opcode::kSendLast;
    case WqeOpcode::kSendImmediate:
      return is_only ? Opcode::kSendOnlyWithImmediate : Opcode::kSendLastWithImmediate;
    case WqeOpcode::kSendInvalidate:
      return is_only ? Opcode::kSendOnlyWithInvalidate : Opcode::kSendLastWithInvalidate;
    case WqeOpcode::kRead: return Opcode::kReadRequest;
    default: return is_fetch_add(request) ? Opcode::kFetchAdd : Opcode::kCompareSwap;
  }
}

// Section 9.7.3.3 of volume 1 of the InfiniBand specification.
Opcode opcode_for(WqeOpcode request, bool is_first, bool is_last) {
  if (is_last) return last_opcode(request, /*is_only=*/is_first);
  if (is_send(request)) return is_first ? Opcode::kSendFirst : Opcode::kSendMiddle;
  return is_first ? Opcode::kWriteFirst : Opcode::kWriteMiddle;
}

}  // namespace

std::optional<Message> Segmenter::next_message() {
  const std::optional<SendRequest> request = qp_.send_queue().fetch();
  if (!request) return std::nullopt;
  const bool sends_nothing = request->has_failed() || is_local(request->opcode);
  const Message message{
      .first = end_, .packets = sends_nothing ? 0 : qp_.packets_for(request->length), .request = *request};
  end_ = message.end();
  return message;
}

// A WQE that has been overwritten passes here, and fails in `build_packet`.
bool Segmenter::select_destination_of_wqe(const Message& message, bool is_oldest_request, Sequence next) {
  const SendWqe* wqe = qp_.send_queue().load(message.request);
  return wqe == nullptr || addressing_->select_destination(*wqe, is_oldest_request, psn_of(next));
}

fabric::Packet* Segmenter::build_packet(Message& message, Sequence sequence) {
  SendRequest& request = message.request;
  const SendWqe* wqe = qp_.send_queue().load(request);
  if (wqe == nullptr) {
    request.error = Syndrome::kLocalQpOperation;
    return nullptr;
  }
  // A read or an atomic is one packet with no payload. A read that is repeated asks only for the rest.
  const std::uint32_t offset = byte_offset(message, sequence);
  const std::uint32_t bytes_left = request.length - offset;
  const bool is_last = message.awaits_response() || sequence + 1 == message.end();
  const std::uint32_t payload_bytes =
      message.awaits_response() ? 0 : std::min(qp_.attributes().mtu, bytes_left);
  const Opcode opcode = opcode_for(request.opcode, /*is_first=*/offset == 0, is_last);

  fabric::Packet* packet = make_ib_packet(qp_, opcode, psn_of(sequence), payload_bytes);
  packet->work.wqe = request.index.value();
  fabric::RdmaHeaders& headers = packet->rdma();
  headers.remote = {.address = wqe->remote_address + offset, .rkey = wqe->rkey, .length = bytes_left};
  if (is_last) {
    // Only a message that takes a receive WQE can raise a solicited event.
    headers.solicited = wqe->solicited && (is_send(request.opcode) || traits(opcode).has_immediate);
    if (traits(opcode).has_immediate) headers.immediate = wqe->immediate;
    if (traits(opcode).has_invalidate) headers.invalidate_key = wqe->invalidate_key;
    if (traits(opcode).operation == fabric::Operation::kAtomic) headers.atomic = wqe->atomic;
  }
  if (addressing_ != nullptr) addressing_->add_header(*wqe, headers);
  if (!qp_.dma().gather(wqe->data, offset, *packet)) {
    qp_.packets().release(packet);
    request.error = Syndrome::kLocalProtection;
    return nullptr;
  }
  return packet;
}

}  // namespace verbatim::nic
