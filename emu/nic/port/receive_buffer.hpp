// Where arriving packets wait for PCIe. When the buffer fills, the NIC pauses its switch or withholds
// credits, and drops the packets of lossy priorities.
#pragma once

#include <cstdint>

#include "emu/fabric/link/port.hpp"

namespace verbatim::nic {

class Nic;

class ReceiveBuffer {
 public:
  explicit ReceiveBuffer(Nic& nic) : nic_(nic) {}

  void add(fabric::Packet* packet);
  bool empty() const { return queue_.empty(); }
  // A scenario's fault `stuck_receiver` stalls the buffer. Stalls may overlap, and nothing leaves the buffer
  // while any lasts.
  void begin_stall() { ++stalls_; }
  void end_stall();
  bool is_stalled() const { return stalls_ > 0; }

 private:
  void enqueue(fabric::Packet* packet);
  std::uint64_t capacity_for(unsigned priority) const;
  void process(fabric::Packet* packet);
  void schedule_next();
  void process_next(std::uint64_t unused);

  Nic& nic_;
  Time pcie_free_at_{};
  fabric::PacketQueue queue_;
  std::uint64_t bytes_ = 0;
  std::uint32_t stalls_ = 0;
  bool is_next_scheduled_ = false;
  sim::Callback<ReceiveBuffer, &ReceiveBuffer::process_next> process_next_{*this};
};

}  // namespace verbatim::nic
