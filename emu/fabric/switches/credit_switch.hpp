// An InfiniBand switch or an NVSwitch. A packet holds the credits of its ingress until it has left, so
// nothing else need be counted.
#pragma once

#include "emu/fabric/switches/switch.hpp"

namespace verbatim::fabric {

class CreditSwitch final : public Switch {
 public:
  using Switch::Switch;

  Port& add_port(const LinkSpec& link, bool to_host) override;
  [[gnu::flatten]] void receive(Port& port, Packet* packet) override;
  [[gnu::flatten]] Packet* dequeue(Port& port, unsigned priority) override;

 private:
  struct Egress {
    bool to_host;
    std::array<Time, kPriorities> starved_at{};  // when each lane last lacked credits
  };

  void forward(Interface& out, Packet* packet) override;
  bool is_root_of_congestion(const Interface& out, unsigned lane) const;

  std::vector<Egress> egresses_;
};

}  // namespace verbatim::fabric
