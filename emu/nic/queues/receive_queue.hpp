// Where a QP's receive WQEs come from: its own ring, or a shared receive queue (SRQ). The transport claims
// one WQE at a time, fills its buffers, and completes it.
#pragma once

#include <cstdint>

#include "emu/memory/address_space.hpp"
#include "emu/nic/queues/wqe.hpp"

namespace verbatim::nic {

class QpContext;

class ReceiveQueue final : memory::Watcher {
 public:
  // `srq` is 0 for a QP with its own ring.
  ReceiveQueue(QpContext& qp, std::uint32_t srq) : qp_(qp), srq_(srq) {}

  // On XRC, each request names the SRQ to take from.
  void select_srq(std::uint32_t srq) { srq_ = srq; }
  // Returns the claimed WQE, after claiming the next one if there is none. Returns null if none is posted.
  const ReceiveWqe* claim();

  // These two end the claimed WQE. The queue fills in the fields of the completion that identify the WQE.
  void complete(Completion completion);
  void fail(Syndrome syndrome);
  bool has_failed() const { return has_failed_; }

  // Fails the claimed WQE and those in the QP's own ring with a flush error, and also those that are posted
  // later.
  void flush();

 private:
  bool take_from_own_ring();
  // From memory::Watcher: software has advanced the doorbell record of a queue that has been flushed.
  void changed() override { flush(); }

  QpContext& qp_;
  std::uint32_t srq_;
  WqeIndex producer_;  // as last read from the doorbell record
  WqeIndex consumer_;
  bool has_claimed_ = false;
  bool has_failed_ = false;
  ReceiveWqe claimed_;
};

}  // namespace verbatim::nic
