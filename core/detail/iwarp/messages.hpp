// iWARP has no atomics, and a send that finds no receive breaks the connection. So the requester asks the
// peer's CPU for both, one at a time, and gets an answer. Not public.
#pragma once

#include <memory>

#include "core/detail/iwarp/regions.hpp"
#include "core/detail/memory/pinning.hpp"
#include "core/detail/queue/plain_qp.hpp"

namespace gdaki::detail {

struct Message {
  ibv_sge segment;  // an atomic's word at the responder, or a send's bytes at the requester
  std::uint64_t compare_add;
  std::uint64_t value;  // to swap in; in an answer, what the word held
  ibv_wr_opcode opcode;
  ibv_wc_status status;  // in an answer
};

inline ibv_wc completion_of(std::uint64_t id, ibv_wc_status status, std::uint32_t bytes = 0) {
  ibv_wc completion{};
  completion.wr_id = id;
  completion.status = status;
  completion.byte_len = bytes;
  return completion;
}

// A QP with room for one message in each direction.
class Messenger {
 public:
  // The ids of its requests.
  enum Id : std::uint8_t { kUnawaited, kRead, kMessage };

  Messenger(const std::shared_ptr<Context>& context, std::uint32_t transfers)
      : region_(pin(context, boxes_.get(), sizeof(Boxes), false)), qp_(*context, transfers + kSpare, 1) {
    expect();
  }

  const PlainQp& qp() const { return qp_; }

  bool tell(const Message& message) const {
    boxes_->out = message;
    ibv_send_wr request{};
    request.opcode = IBV_WR_SEND;
    return qp_.post(request, segment_of(boxes_->out));
  }
  // After a completion with the id kMessage.
  Message take() const {
    const Message message = boxes_->in;
    expect();
    return message;
  }
  bool read(std::uint64_t address, std::uint32_t key, ibv_sge into) const {
    ibv_send_wr request{};
    request.wr_id = kRead;
    request.opcode = IBV_WR_RDMA_READ;
    request.wr.rdma = {address, key};
    return qp_.post(request, into);
  }
  ibv_sge scratch() const { return segment_of(boxes_->scratch); }

 private:
  // For messages whose completions have not been taken, and the responder's one read.
  static constexpr std::uint32_t kSpare = 4;

  struct Boxes {
    Message in;
    Message out;
    std::uint8_t scratch;
  };

  template <class T>
  ibv_sge segment_of(const T& box) const {
    return {reinterpret_cast<std::uintptr_t>(&box), sizeof box, region_->lkey};
  }
  // It fails only on a broken connection, on which the next request fails too.
  void expect() const { qp_.post(ibv_recv_wr{kMessage, nullptr, nullptr, 0}, segment_of(boxes_->in)); }

  std::unique_ptr<Boxes> boxes_ = std::make_unique<Boxes>();
  std::shared_ptr<ibv_mr> region_;
  PlainQp qp_;
};

}  // namespace gdaki::detail
