// A switch of a scheduled fabric, as in a distributed disaggregated chassis or in Stardust (Zilberman et al.,
// NSDI 2019). Its links to hosts are Ethernet. Its links to other switches carry fixed-size cells, under
// credits.
//
// A packet waits at its ingress switch, in a virtual output queue (voq.hpp), and a request goes to its egress
// port. That port grants requests in turn, at its own rate and only into free buffer space. Granted packets
// are cut into cells, which are sprayed over all shortest paths. The egress switch puts them back in order. A
// switch with no hosts only forwards cells.
#pragma once

#include <unordered_map>

#include "emu/fabric/switches/switch.hpp"
#include "emu/fabric/switches/voq.hpp"

namespace verbatim::fabric {

class ScheduledSwitch final : public Switch {
 public:
  // What the switches of one fabric know of each other.
  struct Chassis {
    std::size_t index_of(NodeId id) const { return id - switches.front()->id(); }

    std::vector<ScheduledSwitch*> switches;  // in order of id
    Time round_trip{};                       // of a grant and its data, on the longest path
  };

  ScheduledSwitch(Context& context, NodeId id, const SwitchEnvironment& environment, Chassis& chassis);

  Port& add_port(const LinkSpec& link, bool leads_to_host) override;
  const Port* fixed_egress(const Route& /*route*/) override { return nullptr; }
  void receive(Port& port, Packet* packet) override;
  Packet* dequeue(Port& port, unsigned priority) override;
  void drop(const Port& port, Packet* packet, DropReason reason) override;

 private:
  struct HostPort {
    // As an ingress.
    std::uint64_t headroom = 0;
    std::uint64_t ingress_bytes = 0;  // of the waiting packets that came in here

    // As an egress.
    std::uint64_t buffer_size = 0;                           // for each priority
    std::array<std::uint64_t, kPriorities> granted_bytes{};  // granted, and not yet sent
    std::array<sim::Fifo<Voq*>, kPriorities> grant_queues{};
    Arbiter arbiter{};
    Time next_grant_at{};
    bool is_grant_scheduled = false;
  };

  // Moving cells, in scheduled_switch.cpp. The arguments of events are pointers to packets.
  Packet* make_cell_packet(const Cell& cell);
  void send_cell(const Cell& cell);
  void route_cell(Packet* packet);
  void forward(SwitchPort& egress, Packet* packet) override;
  void consume_cell(std::uint64_t argument);
  void cell_timed_out(std::uint64_t argument);

  // The ingress side, in voq_ingress.cpp.
  void admit(Packet* packet, HostId destination);
  Voq& voq_for(const Packet& packet, HostId destination);
  std::uint64_t pause_threshold(const HostPort& ingress) const;
  Packet* pop_waiting(Voq& voq);
  void receive_grant(Voq& voq, const Cell::Grant& grant);
  void send_burst(std::uint64_t first_cell);
  void abandon(Voq& voq);

  // The egress side, in voq_egress.cpp.
  void receive_request(Voq& voq, const Cell::Request& request);
  void try_grant(std::uint32_t port_index);
  void grant_next_burst(std::uint32_t port_index, unsigned priority);
  static unsigned grantable_priorities(HostPort& egress);
  void grant_timer_expired(std::uint64_t port_index);
  void deliver_complete_bursts(Voq& voq);

  Chassis& chassis_;
  std::vector<std::unique_ptr<HostPort>> host_ports_;  // by port; null for a port that carries cells
  std::uint32_t host_count_ = 0;
  std::unordered_map<std::uint64_t, Voq> voqs_;  // by destination and priority
  std::vector<std::uint32_t> spray_counters_;    // by destination switch
  // Waiting packets are in fast memory on the chip, or in deep memory, which is off the chip and slower.
  std::uint64_t on_chip_used_ = 0;
  std::uint64_t deep_memory_used_ = 0;
  Time deep_memory_free_at_{};  // when the reads from it so far will have ended
  sim::Callback<ScheduledSwitch, &ScheduledSwitch::consume_cell> consume_cell_{*this};
  sim::Callback<ScheduledSwitch, &ScheduledSwitch::cell_timed_out> cell_timed_out_{*this};
  sim::Callback<ScheduledSwitch, &ScheduledSwitch::send_burst> send_burst_{*this};
  sim::Callback<ScheduledSwitch, &ScheduledSwitch::grant_timer_expired> grant_timer_expired_{*this};
};

}  // namespace verbatim::fabric
