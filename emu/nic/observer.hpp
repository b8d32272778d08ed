// Lets the checker and the reports watch a NIC's QPs. An observer never changes what happens.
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
  // A reset counts as destroying one QP and creating another.
  virtual void created(const QueuePair& /*qp*/) {}
  virtual void destroying(const QueuePair& /*qp*/) {}
  // Called at the moment of the store, before the doorbell has crossed PCIe.
  virtual void doorbell(const QueuePair& /*qp*/) {}
  // Called once for each send WQE, and not again for a retransmission.
  virtual void fetched(const QueuePair& /*qp*/, const SendWqe& /*wqe*/) {}
  // Called before a request packet touches the responder's memory, and only if that address space has an
  // observer too. The payload of a send goes to `offset` in `receive`. For other requests, `receive` is null.
  virtual void executing(const QueuePair& /*qp*/, const fabric::Packet& /*request*/,
                         const ScatterList* /*receive*/, std::uint64_t /*offset*/) {}
  virtual void retransmitted(const QueuePair& /*qp*/) {}
  virtual void cnp_received(const QueuePair& /*qp*/) {}
  // Called when the CQE reaches memory.
  virtual void completed(const QueuePair& /*qp*/, const Completion& /*completion*/) {}
  virtual void cq_overrun(const QueuePair& /*qp*/, std::uint32_t /*cq*/) {}
};

}  // namespace verbatim::nic
