#pragma once

#include <cstdint>

#include "emu/fabric/packet.hpp"
#include "emu/nic/completion.hpp"

namespace verbatim::nic {

class QueuePair;
struct SendWqe;

class Observer {
 public:
  virtual ~Observer() = default;
  // At the moment of the store, before it has crossed PCIe.
  virtual void doorbell(const QueuePair& /*qp*/) {}
  // Once for each WQE, not again for a retransmission.
  virtual void fetched(const QueuePair& /*qp*/, const SendWqe& /*wqe*/) {}
  virtual void retransmitted(const QueuePair& /*qp*/) {}
  virtual void cnp_received(const QueuePair& /*qp*/) {}
  // When the CQE reaches memory.
  virtual void completed(const QueuePair& /*qp*/, const Completion& /*completion*/) {}
  virtual void cq_overrun(const QueuePair& /*qp*/, std::uint32_t /*cq*/) {}
};

}  // namespace verbatim::nic
