// The sending half of an RC QP that is emulated on iWARP. Reads and writes go to the device. Atomics and
// sends go as messages to the Responder, which runs on the peer's CPU: see message_qp.hpp.
#include "core/detail/iwarp/requester.hpp"

#include <cstring>
#include <utility>

namespace gdaki::detail {

void Requester::progress() {
  while (!error_) {
    const std::optional<ibv_wc> completion = message_qp_.qp().poll();
    if (!completion) break;
    handle_completion(*completion);
  }
  while (!error_) {
    if (!start_next_request()) break;
  }
  while (error_ && !requests_.empty()) {
    complete_oldest(*error_);
    error_ = IBV_WC_WR_FLUSH_ERR;
  }
}

void Requester::fail(ibv_wc_status status) {
  if (error_) return;
  error_ = status;
  message_qp_.qp().move_to_error();
}

void Requester::handle_completion(const ibv_wc& completion) {
  if (completion.status != IBV_WC_SUCCESS) {
    // A rejected access and a lost peer both just close the connection, so they cannot be told apart.
    fail(IBV_WC_RETRY_EXC_ERR);
    return;
  }
  if (completion.wr_id == MessageQp::kRdmaRead) {
    --rdma_in_flight_;
    complete_oldest(IBV_WC_SUCCESS);
  } else if (completion.wr_id == MessageQp::kMessageReceived) {
    reply_ = message_qp_.consume_message();
  }
  // A reply can arrive before the response to an earlier read. It is then held, so that completions stay in
  // order.
  if (is_awaiting_reply_ && reply_ && rdma_in_flight_ == 0) handle_reply();
}

void Requester::complete_oldest(ibv_wc_status status) {
  completions_.push_back(make_completion(requests_.front().work.wr_id, status));
  requests_.pop_front();
}

bool Requester::start_next_request() {
  if (is_awaiting_reply_ || rdma_in_flight_ == requests_.size()) return false;
  const Request& request = requests_[rdma_in_flight_];
  const bool is_rdma = request.work.opcode == IBV_WR_RDMA_WRITE || request.work.opcode == IBV_WR_RDMA_READ;
  const bool is_empty_rdma = is_rdma && request.data.length == 0;

  if (is_empty_rdma || !regions_.is_accessible(request.data)) {
    // Such a request completes without being sent, once all earlier requests have completed.
    if (rdma_in_flight_ > 0) return false;
    if (is_empty_rdma) {
      complete_oldest(IBV_WC_SUCCESS);
    } else {
      fail(IBV_WC_LOC_PROT_ERR);
    }
    return true;
  }

  bool is_posted = false;
  if (is_rdma) {
    is_posted = start_rdma(request);
    ++rdma_in_flight_;
  } else {
    is_posted = send_to_responder(request);
    is_awaiting_reply_ = true;
  }
  if (!is_posted) fail(IBV_WC_RETRY_EXC_ERR);
  return true;
}

// On iWARP a write completes as soon as it has been sent. So each write is followed by a read, whose
// completion proves that the write has landed (RFC 5040, 5.5).
bool Requester::start_rdma(const Request& request) const {
  const auto& [address, rkey] = request.work.wr.rdma;
  if (request.work.opcode == IBV_WR_RDMA_READ) return message_qp_.post_read(address, rkey, request.data);
  ibv_send_wr write = request.work;
  write.wr_id = MessageQp::kIgnored;
  if (!message_qp_.qp().post_send(write, request.data)) return false;
  return message_qp_.post_read(address, rkey, message_qp_.scratch_segment());
}

bool Requester::send_to_responder(const Request& request) const {
  const auto& atomic = request.work.wr.atomic;
  // An ibv_sge has only one key, so `lkey` carries the rkey: see IwarpMessage::segment.
  const ibv_sge atomic_word{.addr = atomic.remote_addr, .length = kAtomicBytes, .lkey = atomic.rkey};
  return message_qp_.send_message({.segment = request.work.opcode == IBV_WR_SEND ? request.data : atomic_word,
                                   .compare_add = atomic.compare_add,
                                   .value = atomic.swap,
                                   .opcode = request.work.opcode,
                                   .status = IBV_WC_SUCCESS});
}

void Requester::handle_reply() {
  const IwarpMessage reply = *std::exchange(reply_, std::nullopt);
  is_awaiting_reply_ = false;
  if (reply.status != IBV_WC_SUCCESS) return fail(reply.status);
  const Request& request = requests_.front();
  if (request.work.opcode != IBV_WR_SEND) {
    const ibv_sge result{.addr = request.data.addr, .length = kAtomicBytes, .lkey = request.data.lkey};
    const auto store_result = [&](std::byte* target) {
      std::memcpy(target, &reply.value, sizeof reply.value);
    };
    if (!regions_.access(result, store_result)) return fail(IBV_WC_LOC_PROT_ERR);
  }
  complete_oldest(IBV_WC_SUCCESS);
}

}  // namespace gdaki::detail
