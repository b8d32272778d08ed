// The receiving half of an RC QP that is emulated on iWARP. It carries out on the CPU the atomics and sends
// that the peer's Requester asks for, one at a time: see message_qp.hpp.
#include "core/detail/iwarp/responder.hpp"

#include <atomic>

namespace gdaki::detail {

void Responder::progress() {
  poll_completions();
  if (has_failed_) {
    for (const PostedReceive& receive : receives_)
      completions_.push_back(make_completion(receive.wr_id, IBV_WC_WR_FLUSH_ERR));
    receives_.clear();
    return;
  }
  if (!request_) return;
  if (request_->opcode != IBV_WR_SEND) {
    execute_atomic();
  } else if (!is_fetching_ && !receives_.empty()) {
    fetch_send_data();
  }
}

void Responder::poll_completions() {
  while (!has_failed_) {
    const std::optional<ibv_wc> completion = message_qp_.qp().poll();
    if (!completion) return;
    // An error completion means that the peer has gone. It does not fail this QP, because on an RC QP only
    // the side that sends a request learns that its peer has gone. The receiving side simply gets no more
    // requests.
    if (completion->status != IBV_WC_SUCCESS) continue;
    // This responder's only read is the one that fetches a send's data, so the receive is now complete.
    if (completion->wr_id == MessageQp::kRdmaRead) complete_receive(IBV_WC_SUCCESS, IBV_WC_SUCCESS);
    if (completion->wr_id == MessageQp::kMessageReceived && !request_)
      request_ = message_qp_.consume_message();
  }
}

void Responder::fail() {
  has_failed_ = true;
  message_qp_.qp().move_to_error();
}

void Responder::execute_atomic() {
  // The request is turned into the reply in place. Its `value` arrives as the value to swap in, which only a
  // compare-and-swap uses, and is overwritten with the word's previous value.
  IwarpMessage& request = *request_;
  if (request.segment.addr % kAtomicBytes != 0) return send_reply(IBV_WC_REM_INV_REQ_ERR);
  // The length in the message comes from the peer, and is not trusted. `lkey` holds the rkey that the peer
  // gave for the word, which names one of this process's regions.
  const ibv_sge segment{.addr = request.segment.addr, .length = kAtomicBytes, .lkey = request.segment.lkey};
  const bool is_allowed = regions_.access(segment, [&](std::byte* target) {
    const std::atomic_ref word(*reinterpret_cast<std::uint64_t*>(target));
    if (request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
      request.value = word.fetch_add(request.compare_add);
    } else {
      // Whether or not the swap happens, this leaves the word's previous value in `compare_add`.
      word.compare_exchange_strong(request.compare_add, request.value);
      request.value = request.compare_add;
    }
  });
  send_reply(is_allowed ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR);
}

void Responder::fetch_send_data() {
  const ibv_sge source = request_->segment;
  ibv_sge destination = receives_.front().buffer;
  if (source.length > destination.length) return complete_receive(IBV_WC_LOC_LEN_ERR, IBV_WC_REM_INV_REQ_ERR);
  destination.length = source.length;
  if (!regions_.is_accessible(destination)) return complete_receive(IBV_WC_LOC_PROT_ERR, IBV_WC_REM_OP_ERR);
  if (source.length == 0) return complete_receive(IBV_WC_SUCCESS, IBV_WC_SUCCESS);
  is_fetching_ = true;
  // `source` is the peer's buffer. The key that is local to the peer serves here as the rkey of the read.
  message_qp_.post_read(source.addr, source.lkey, destination);
}

void Responder::complete_receive(ibv_wc_status receiver_status, ibv_wc_status sender_status) {
  completions_.push_back(make_completion(receives_.front().wr_id, receiver_status, request_->segment.length));
  receives_.pop_front();
  is_fetching_ = false;
  send_reply(sender_status);
  // Unlike fail(), this keeps the connection open, so that the reply reaches the peer.
  has_failed_ = receiver_status != IBV_WC_SUCCESS;
}

void Responder::send_reply(ibv_wc_status status) {
  request_->status = status;
  message_qp_.send_message(*request_);
  request_.reset();
}

}  // namespace gdaki::detail
