// Where packets wait for PCIe. When it fills, the NIC pauses its switch or withholds credits; what is lossy
// is dropped.
#pragma once

#include <cstdint>

#include "emu/fabric/link/port.hpp"

namespace verbatim::nic {

class Nic;

class ReceiveBuffer {
 public:
  explicit ReceiveBuffer(Nic& nic) : nic_(nic) {}

  void add(fabric::Packet* packet);
  // Nothing leaves while any stall lasts.
  void begin_stall() { ++stalls_; }
  void end_stall();
  bool is_stalled() const { return stalls_ > 0; }
  bool empty() const { return queue_.empty(); }

 private:
  [[gnu::noinline]] void hold(fabric::Packet* packet);
  void pass_on(fabric::Packet* packet);
  void drain_later();
  void drain(std::uint64_t unused);

  Nic& nic_;
  Time free_at_{};
  fabric::PacketQueue queue_;
  std::uint64_t bytes_ = 0;
  std::uint32_t stalls_ = 0;
  bool drain_scheduled_ = false;
  sim::Callback<ReceiveBuffer, &ReceiveBuffer::drain> drain_{*this};
};

}  // namespace verbatim::nic
