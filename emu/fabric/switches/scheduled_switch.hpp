// A device of a scheduled fabric, as in a distributed disaggregated chassis or Stardust (Zilberman et al.,
// NSDI 2019). Its hosts speak Ethernet; its links to other switches carry cells, under credits.
//
// A packet waits at its ingress, in a queue for its egress port and class, and a request goes to that port.
// The port's scheduler grants requests in turn, at its own rate and only into free buffer. Granted packets
// are cut into cells and sprayed over all shortest paths, and the egress puts them back in order. A switch
// with no hosts only passes cells on.
#pragma once

#include <unordered_map>

#include "emu/fabric/switches/cell.hpp"
#include "emu/fabric/switches/switch.hpp"

namespace verbatim::fabric {

class ScheduledSwitch final : public Switch {
 public:
  // What the switches of one fabric know of each other.
  struct Chassis {
    std::vector<ScheduledSwitch*> switches;  // in order of id
    Time round_trip{};                       // of a grant and its data, on the longest path
  };

  ScheduledSwitch(Medium& medium, NodeId id, const SwitchSpec& spec, Routing& routing, Chassis& chassis);

  Port& add_port(const LinkSpec& link, bool to_host) override;
  void receive(Port& port, Packet* packet) override;
  Packet* dequeue(Port& port, unsigned priority) override;
  void drop(const Port& port, Packet* packet, DropReason reason) override;

 private:
  struct HostPort {
    std::uint64_t headroom = 0;
    std::uint64_t held = 0;  // of the packets that came in here

    std::uint64_t buffer = 0;                           // for each class
    std::array<std::uint64_t, kPriorities> reserved{};  // granted, and not yet sent
    std::array<sim::Fifo<Voq*>, kPriorities> turns{};
    Arbiter arbiter{};
    Time next_grant{};
    bool grant_scheduled = false;
  };

  // Cells, in scheduled_switch.cpp.
  void send(const Cell& cell);
  void forward(Interface& out, Packet* cell) override;
  void pass_on(Packet* cell);
  void take_cell(std::uint64_t cell);
  void miss_cell(std::uint64_t cell);

  // The ingress, in voq_ingress.cpp.
  void admit(Packet* packet);
  std::uint64_t pause_threshold(const HostPort& in) const;
  Packet* unqueue(Voq& voq);
  void release_bursts(Voq& voq, std::uint64_t granted);
  void spray(std::uint64_t cell);
  void abandon(Voq& voq);

  // The egress, in voq_egress.cpp.
  void hear(Voq& voq, std::uint64_t requested);
  unsigned classes_ready(HostPort& out);
  void grant(std::uint32_t index);
  void resume_granting(std::uint64_t index);
  void deliver(Voq& voq);

  Chassis& chassis_;
  std::vector<std::unique_ptr<HostPort>> host_ports_;  // null for those that carry cells
  std::uint32_t hosts_ = 0;
  std::unordered_map<std::uint64_t, Voq> voqs_;  // by destination and class
  std::vector<std::uint32_t> spray_turns_;       // by destination switch
  std::uint64_t on_chip_used_ = 0;
  std::uint64_t deep_used_ = 0;
  Time deep_free_at_{};
  sim::Callback<ScheduledSwitch, &ScheduledSwitch::take_cell> take_cell_{*this};
  sim::Callback<ScheduledSwitch, &ScheduledSwitch::miss_cell> miss_cell_{*this};
  sim::Callback<ScheduledSwitch, &ScheduledSwitch::spray> spray_{*this};
  sim::Callback<ScheduledSwitch, &ScheduledSwitch::resume_granting> resume_granting_{*this};
};

}  // namespace verbatim::fabric
