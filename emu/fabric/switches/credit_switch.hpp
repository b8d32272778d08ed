// An InfiniBand switch or an NVSwitch. A packet holds the credits of the link that it came over until it has
// left, so the switch needs no accounting of its own buffer.
#pragma once

#include "emu/fabric/switches/switch.hpp"

namespace verbatim::fabric {

class CreditSwitch final : public Switch {
 public:
  CreditSwitch(Context& context, NodeId id, const SwitchEnvironment& environment)
      : Switch(context, id, environment, PortChoice::kByDestination) {}

  Port& add_port(const LinkSpec& link, bool leads_to_host) override;
  void link_rates_changed() override;
  void receive(Port& port, Packet* packet) override;
  Packet* dequeue(Port& port, unsigned lane) override;

 private:
  // What FECN marking needs to know of a port.
  struct MarkingState {
    bool leads_to_host;
    std::array<Time, kPriorities> last_out_of_credits{};
  };

  void forward(SwitchPort& egress, Packet* packet) override;
  bool is_root_of_congestion(const SwitchPort& egress, unsigned lane) const;

  std::vector<MarkingState> marking_;  // by port
};

}  // namespace verbatim::fabric
