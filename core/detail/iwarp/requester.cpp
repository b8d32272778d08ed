#include "core/detail/iwarp/requester.hpp"

#include <cstring>
#include <utility>

namespace gdaki::detail {

void Requester::serve() {
  while (const auto completion = failure_ ? std::nullopt : messenger_.qp().poll()) {
    if (completion->status != IBV_WC_SUCCESS) {
      // A refused access and a lost peer both just end the stream.
      fail(IBV_WC_RETRY_EXC_ERR);
    } else if (completion->wr_id == Messenger::kRead) {
      --transfers_;
      complete(IBV_WC_SUCCESS);
    } else if (completion->wr_id == Messenger::kMessage) {
      answer_ = messenger_.take();
    }
    // An answer may overtake the response to a read.
    if (!failure_ && has_asked_ && answer_ && transfers_ == 0) finish_message();
  }
  while (!failure_ && start_next()) {
  }
  while (failure_ && !requests_.empty()) complete(std::exchange(*failure_, IBV_WC_WR_FLUSH_ERR));
}

void Requester::fail(ibv_wc_status status) {
  if (failure_) return;
  failure_ = status;
  messenger_.qp().fail();
}

void Requester::complete(ibv_wc_status status) {
  completions_.push_back(completion_of(requests_.front().request.wr_id, status));
  requests_.pop_front();
}

bool Requester::start_next() {
  if (has_asked_ || transfers_ == requests_.size()) return false;
  const Request& one = requests_[transfers_];
  const ibv_wr_opcode opcode = one.request.opcode;
  const bool is_transfer = opcode == IBV_WR_RDMA_WRITE || opcode == IBV_WR_RDMA_READ;
  if (!regions_.covers(one.data) || (is_transfer && one.data.length == 0)) {
    if (transfers_ > 0) return false;
    one.data.length == 0 ? complete(IBV_WC_SUCCESS) : fail(IBV_WC_LOC_PROT_ERR);
    return true;
  }
  const auto& atomic = one.request.wr.atomic;
  const ibv_sge segment = opcode == IBV_WR_SEND ? one.data : ibv_sge{atomic.remote_addr, 8, atomic.rkey};
  if (!(is_transfer ? transfer(one)
                    : messenger_.tell({segment, atomic.compare_add, atomic.swap, opcode, IBV_WC_SUCCESS}))) {
    fail(IBV_WC_RETRY_EXC_ERR);
  }
  transfers_ += is_transfer ? 1 : 0;
  has_asked_ = !is_transfer;
  return true;
}

// A write completes as soon as it has left. That it has landed is known from a read behind it (RFC
// 5040, 5.5).
bool Requester::transfer(const Request& one) const {
  const auto& [address, key] = one.request.wr.rdma;
  if (one.request.opcode == IBV_WR_RDMA_READ) return messenger_.read(address, key, one.data);
  ibv_send_wr write = one.request;
  write.wr_id = Messenger::kUnawaited;
  return messenger_.qp().post(write, one.data) && messenger_.read(address, key, messenger_.scratch());
}

void Requester::finish_message() {
  const Message answer = *std::exchange(answer_, std::nullopt);
  const Request& one = requests_.front();
  has_asked_ = false;
  if (answer.status != IBV_WC_SUCCESS) return fail(answer.status);
  const auto store = [&](std::byte* result) { std::memcpy(result, &answer.value, sizeof answer.value); };
  if (one.request.opcode != IBV_WR_SEND && !regions_.use({one.data.addr, 8, one.data.lkey}, store))
    return fail(IBV_WC_LOC_PROT_ERR);
  complete(IBV_WC_SUCCESS);
}

}  // namespace gdaki::detail
