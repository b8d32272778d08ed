// The messages by which two iWARP peers emulate atomics and RC sends. iWARP has no atomics, and a send that
// finds no receive breaks the connection. So a Requester asks the peer's Responder, which runs on the CPU, to
// carry out these operations. Only one request is outstanding at a time, and each gets a reply.
#pragma once

#include <memory>

#include "core/detail/iwarp/region_table.hpp"
#include "core/detail/memory/registration.hpp"
#include "core/detail/verbs/basic_qp.hpp"

namespace gdaki::detail {

inline constexpr std::uint32_t kAtomicBytes = 8;

// A request for an atomic or a send. The reply is the same message, with `value` and `status` filled in.
struct IwarpMessage {
  // The atomic's word at the responder, or the send's data at the requester. For an atomic, `lkey` holds the
  // work request's rkey. For a send, it holds the requester's lkey, which the responder uses as an rkey.
  ibv_sge segment;
  std::uint64_t compare_add;  // As in ibv_send_wr.
  std::uint64_t value;        // In a request, the value to swap in. In a reply, the word's previous value.
  ibv_wr_opcode opcode;
  ibv_wc_status status;
};

inline ibv_wc make_completion(std::uint64_t wr_id, ibv_wc_status status, std::uint32_t bytes = 0) {
  ibv_wc completion{};
  completion.wr_id = wr_id;
  completion.status = status;
  completion.byte_len = bytes;
  return completion;
}

// A QP with a registered buffer for one IwarpMessage in each direction. A function that posts a work request
// returns false if the device rejects it.
class MessageQp {
 public:
  // The wr_id values of this QP's work requests.
  enum WorkId : std::uint8_t {
    kIgnored,  // A send or a write, whose successful completion needs no action.
    kRdmaRead,
    kMessageReceived,
  };

  MessageQp(const std::shared_ptr<DeviceContext>& context, std::uint32_t max_rdma_requests)
      : region_(register_memory(context, buffers_.get(), sizeof(Buffers), Location::kHost)),
        qp_(*context, max_rdma_requests + kExtraSends, /*max_receives=*/1) {
    post_message_receive();
  }

  const BasicQp& qp() const { return qp_; }

  bool send_message(const IwarpMessage& message) const {
    buffers_->outgoing = message;
    ibv_send_wr request{};
    request.wr_id = kIgnored;
    request.opcode = IBV_WR_SEND;
    return qp_.post_send(request, segment_of(buffers_->outgoing));
  }

  // Returns the message that has arrived, and posts the next receive. Call this after a kMessageReceived.
  IwarpMessage consume_message() const {
    const IwarpMessage message = buffers_->incoming;
    post_message_receive();
    return message;
  }

  bool post_read(std::uint64_t remote_address, std::uint32_t rkey, ibv_sge destination) const {
    ibv_send_wr request{};
    request.wr_id = kRdmaRead;
    request.opcode = IBV_WR_RDMA_READ;
    request.wr.rdma = {.remote_addr = remote_address, .rkey = rkey};
    return qp_.post_send(request, destination);
  }

  // One byte, as the destination of a read whose data is not needed.
  ibv_sge scratch_segment() const { return segment_of(buffers_->scratch); }

 private:
  // Extra send slots, for messages whose completions have not been polled yet, and for the responder's one
  // read.
  static constexpr std::uint32_t kExtraSends = 4;

  struct Buffers {
    IwarpMessage incoming;
    IwarpMessage outgoing;
    std::uint8_t scratch;
  };

  template <class T>
  ibv_sge segment_of(const T& buffer) const {
    return {
        .addr = reinterpret_cast<std::uintptr_t>(&buffer), .length = sizeof buffer, .lkey = region_->lkey};
  }

  // The result is ignored. Posting fails only on a broken connection, where the next request fails too.
  void post_message_receive() const { qp_.post_receive(kMessageReceived, segment_of(buffers_->incoming)); }

  std::unique_ptr<Buffers> buffers_ = std::make_unique<Buffers>();
  std::shared_ptr<ibv_mr> region_;
  BasicQp qp_;
};

}  // namespace gdaki::detail
