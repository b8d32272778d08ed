// A store-and-forward Ethernet switch with a shared buffer.
//
// Each port reserves PFC headroom. The rest of the buffer is shared under dynamic thresholds (Choudhury and
// Hahne, 1998): a threshold is a factor, alpha, times the shared space that is still unused. A packet of a
// lossless priority is charged to its ingress port, which pauses at the threshold and then fills its
// headroom. A packet of a lossy priority is charged to its egress queue, which drops at the threshold.
#pragma once

#include "emu/fabric/switches/switch.hpp"

namespace verbatim::fabric {

class EthernetSwitch final : public Switch {
 public:
  EthernetSwitch(Context& context, NodeId id, const SwitchEnvironment& environment);

  Port& add_port(const LinkSpec& link, bool leads_to_host) override;
  void receive(Port& port, Packet* packet) override;
  Packet* dequeue(Port& port, unsigned priority) override;

 private:
  // The PFC watchdog of one egress queue.
  struct Watchdog {
    bool is_timer_running = false;
    Time drop_until{};
  };

  bool is_lossless(unsigned priority) const { return has_priority(lossless_priorities_, priority); }
  Lane& ingress_lane_of(const Packet& packet) {
    return switch_ports_[packet.ingress_port]->lanes[packet.route.priority];
  }
  std::uint64_t dynamic_threshold(double alpha) const;
  void forward(SwitchPort& egress, Packet* packet) override;
  void buffer(SwitchPort& egress, Packet* packet);
  void buffer_slow_path(SwitchPort& egress, Packet* packet);
  bool reserve_space(const Lane& egress, const Packet& packet);
  void release_space(const Packet& packet);
  void release_space_slow_path(const Packet& packet);
  void set_ingress_paused(const Packet& packet, bool is_paused);
  bool passes_watchdog(const Port& egress, unsigned priority);
  void watchdog_timer_expired(std::uint64_t port_and_priority);

  PfcSpec pfc_;
  std::uint8_t lossless_priorities_;
  std::uint64_t shared_size_;  // the buffer without the headroom
  std::uint64_t shared_used_ = 0;
  std::uint64_t total_used_ = 0;
  std::vector<std::uint64_t> headroom_sizes_;  // by port
  std::vector<Watchdog> watchdogs_;            // by port and priority
  std::function<void()> report_deadlocks_;
  sim::Callback<EthernetSwitch, &EthernetSwitch::watchdog_timer_expired> watchdog_timer_expired_{*this};
};

}  // namespace verbatim::fabric
