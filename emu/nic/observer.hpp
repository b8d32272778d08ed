#pragma once

#include <cstdint>

#include "emu/fabric/packet/packet.hpp"
#include "emu/nic/queues/completion.hpp"

namespace verbatim::nic {

class QueuePair;
struct ScatterList;
struct SendWqe;

class Observer {
 public:
  virtual ~Observer() = default;
  // A reset is the end of one QP and the beginning of another.
  virtual void created(const QueuePair& /*qp*/) {}
  virtual void destroying(const QueuePair& /*qp*/) {}
  // At the moment of the store, before it has crossed PCIe.
  virtual void doorbell(const QueuePair& /*qp*/) {}
  // Once for each WQE, not again for a retransmission.
  virtual void fetched(const QueuePair& /*qp*/, const SendWqe& /*wqe*/) {}
  // Before a request touches memory, and only in an address space that is observed. A send goes to `offset`
  // in `receive`, which is otherwise null.
  virtual void executing(const QueuePair& /*qp*/, const fabric::Packet& /*request*/,
                         const ScatterList* /*receive*/, std::uint64_t /*offset*/) {}
  virtual void retransmitted(const QueuePair& /*qp*/) {}
  virtual void cnp_received(const QueuePair& /*qp*/) {}
  // When the CQE reaches memory.
  virtual void completed(const QueuePair& /*qp*/, const Completion& /*completion*/) {}
  virtual void cq_overrun(const QueuePair& /*qp*/, std::uint32_t /*cq*/) {}
};

}  // namespace verbatim::nic
