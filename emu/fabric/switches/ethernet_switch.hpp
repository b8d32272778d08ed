// A store-and-forward, shared-buffer Ethernet switch.
//
// Each port sets aside headroom; the rest of the buffer is shared under dynamic thresholds (Choudhury and
// Hahne, 1998). A lossless priority is charged to its ingress, which pauses at the threshold and then fills
// its headroom. A lossy one is charged to its egress queue, which drops at the threshold.
#pragma once

#include "emu/fabric/switches/switch.hpp"

namespace verbatim::fabric {

class EthernetSwitch final : public Switch {
 public:
  // `before_storm` is called before the watchdog destroys the evidence of a deadlock.
  EthernetSwitch(Medium& medium, NodeId id, const SwitchSpec& spec, Routing& routing,
                 std::function<void()> before_storm);

  Port& add_port(const LinkSpec& link, bool to_host) override;
  [[gnu::flatten]] void receive(Port& port, Packet* packet) override;
  [[gnu::flatten]] Packet* dequeue(Port& port, unsigned priority) override;

 private:
  struct Watch {
    bool armed = false;
    Time storm_until{};
  };

  bool lossless(unsigned priority) const { return (lossless_ >> priority & 1U) != 0; }
  std::uint64_t threshold(double alpha) const;
  void forward(Interface& out, Packet* packet) override;
  [[gnu::noinline, gnu::flatten]] void hold(Interface& out, Packet* packet);
  [[gnu::noinline]] void hold_with_care(Interface& out, Packet* packet);
  bool admit(const Lane& egress, const Packet& packet);
  void release(const Packet& packet);
  [[gnu::noinline]] void release_with_care(const Packet& packet);
  bool passes_watchdog(const Port& out, unsigned priority);
  void watchdog(std::uint64_t port_and_priority);

  PfcSpec pfc_;
  std::uint8_t lossless_;
  std::uint64_t shared_size_;
  std::uint64_t shared_used_ = 0;
  std::uint64_t used_ = 0;
  std::vector<std::uint64_t> headrooms_;  // by port
  std::vector<Watch> watches_;            // by port and priority
  std::function<void()> before_storm_;
  sim::Callback<EthernetSwitch, &EthernetSwitch::watchdog> watchdog_{*this};
};

}  // namespace verbatim::fabric
