#include "core/detail/iwarp/responder.hpp"

#include <atomic>

namespace gdaki::detail {

// An error means that the peer has gone, of which an RC responder learns nothing either.
void Responder::serve() {
  while (const auto completion = has_failed_ ? std::nullopt : messenger_.qp().poll()) {
    if (completion->status != IBV_WC_SUCCESS) continue;
    if (completion->wr_id == Messenger::kRead) finish_send(IBV_WC_SUCCESS, IBV_WC_SUCCESS);
    if (completion->wr_id == Messenger::kMessage && !asked_) asked_ = messenger_.take();
  }
  for (; has_failed_ && !receives_.empty(); receives_.pop_front())
    completions_.push_back(completion_of(receives_.front().id, IBV_WC_WR_FLUSH_ERR));
  if (!asked_ || has_failed_) return;
  if (asked_->opcode != IBV_WR_SEND) return do_atomic();
  if (!is_fetching_ && !receives_.empty()) fetch_send();
}

void Responder::fail() {
  has_failed_ = true;
  messenger_.qp().fail();
}

void Responder::do_atomic() {
  Message& asked = *asked_;
  if (asked.segment.addr % 8 != 0) return answer(IBV_WC_REM_INV_REQ_ERR);
  const bool is_allowed = regions_.use({asked.segment.addr, 8, asked.segment.lkey}, [&](std::byte* place) {
    const std::atomic_ref word(*reinterpret_cast<std::uint64_t*>(place));
    if (asked.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
      asked.value = word.fetch_add(asked.compare_add);
    } else {
      word.compare_exchange_strong(asked.compare_add, asked.value);
      asked.value = asked.compare_add;
    }
  });
  answer(is_allowed ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR);
}

void Responder::fetch_send() {
  const ibv_sge from = asked_->segment;
  ibv_sge into = receives_.front().room;
  if (from.length > into.length) return finish_send(IBV_WC_LOC_LEN_ERR, IBV_WC_REM_INV_REQ_ERR);
  into.length = from.length;
  if (!regions_.covers(into)) return finish_send(IBV_WC_LOC_PROT_ERR, IBV_WC_REM_OP_ERR);
  if (from.length == 0) return finish_send(IBV_WC_SUCCESS, IBV_WC_SUCCESS);
  is_fetching_ = true;
  messenger_.read(from.addr, from.lkey, into);
}

void Responder::finish_send(ibv_wc_status here, ibv_wc_status there) {
  completions_.push_back(completion_of(receives_.front().id, here, asked_->segment.length));
  receives_.pop_front();
  is_fetching_ = false;
  answer(there);
  // The stream stays, so that the answer gets there.
  has_failed_ = here != IBV_WC_SUCCESS;
}

void Responder::answer(ibv_wc_status status) {
  asked_->status = status;
  messenger_.tell(*asked_);
  asked_.reset();
}

}  // namespace gdaki::detail
