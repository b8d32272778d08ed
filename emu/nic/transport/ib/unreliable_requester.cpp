#include "emu/nic/transport/ib/unreliable_requester.hpp"

namespace verbatim::nic {

fabric::Packet* UnreliableRequester::next_packet() {
  while (qp_.state() == QpState::kReadyToSend) {
    if (!message_) message_ = segmenter_.next_message();
    if (!message_ || !qp_.send_queue().execute_local(message_->request, /*has_reads_in_flight=*/false)) break;
    if (message_->request.has_failed()) {
      complete_message(message_->request.error);
      qp_.fail_send_queue();
    } else if (message_->packets == 0) {
      complete_message(Syndrome::kNone);
    } else if (!qp_.may_send(qp_.send_queue().ready_at()) ||
               !segmenter_.select_destination(*message_, /*is_oldest_request=*/true, next_)) {
      break;
    } else if (fabric::Packet* packet = segmenter_.build_packet(*message_, next_)) {
      if (++next_ == message_->end()) complete_message(Syndrome::kNone);
      return packet;
    }
  }
  return nullptr;
}

void UnreliableRequester::complete_message(Syndrome syndrome) {
  qp_.send_queue().complete(message_->request, syndrome);
  next_ = message_->end();
  message_.reset();
}

void UnreliableRequester::flush() {
  if (message_) complete_message(Syndrome::kFlushed);
}

}  // namespace verbatim::nic
