// The requester of UC and UD. Nothing is acknowledged, so a request completes when its last packet has been
// sent. See the InfiniBand specification, volume 1, section 9.8.
#pragma once

#include <optional>

#include "emu/nic/transport/ib/segmenter.hpp"

namespace verbatim::nic {

class UnreliableRequester {
 public:
  // `addressing` may be null.
  UnreliableRequester(QpContext& qp, Addressing* addressing) : qp_(qp), segmenter_(qp, addressing) {}

  // Transport describes these two.
  fabric::Packet* next_packet();
  void flush();

 private:
  void complete_message(Syndrome syndrome);

  QpContext& qp_;
  Segmenter segmenter_;
  std::optional<Message> message_;  // the one being sent
  Sequence next_ = 0;
};

}  // namespace verbatim::nic
