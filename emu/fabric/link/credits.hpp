// Credit-based flow control, as on InfiniBand (volume 1 of its specification, section 7.9), on NVLink and between
// the switches of a scheduled fabric. A packet leaves only when its virtual lane has credits for it. The
// credits come back when the packet has left the buffer at the other end.
#pragma once

#include <array>
#include <cstdint>

#include "emu/fabric/link/port.hpp"

namespace verbatim::fabric {

inline constexpr std::uint32_t kCreditBytes = 64;

class CreditFlowControl final : public FlowControl {
 public:
  CreditFlowControl(Port& port, std::uint32_t credits_per_lane);

  bool uses_credits() const override { return true; }
  bool try_send(Packet* packet, Time last_bit_at) override;
  const Packet* held_packet(unsigned lane) const override { return held_[lane]; }
  Packet* take_held_packet(unsigned lane) override;

  // The packet will have left the buffer of `receiver` at `time`.
  void schedule_return(Node& receiver, const Packet& packet, Time time);

 private:
  void receive_credits(std::uint64_t count_and_lane);

  Port& port_;
  std::array<std::uint32_t, kPriorities> credits_;
  std::array<Packet*, kPriorities> held_{};  // the packet of each lane that waits for credits
  sim::Callback<CreditFlowControl, &CreditFlowControl::receive_credits> receive_credits_{*this};
};

}  // namespace verbatim::fabric
