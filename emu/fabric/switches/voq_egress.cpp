// The egress side of a scheduled switch. It grants requests, and puts the bursts that arrive back in order. A
// burst is the packets that one grant covers. See scheduled_switch.hpp.
#include <utility>

#include "emu/fabric/switches/scheduled_switch.hpp"

namespace verbatim::fabric {
namespace {

// Grants run a little faster than the port, so that its buffer refills after a gap. Stardust (Zilberman et
// al., NSDI 2019) runs them faster by a few percent.
constexpr std::int64_t kGrantRatePercent = 103;

}  // namespace

void ScheduledSwitch::receive_request(Voq& voq, const Cell::Request& request) {
  if (request.total_packets <= voq.packets_known) return;
  voq.packets_known = request.total_packets;
  if (!std::exchange(voq.is_in_grant_queue, true))
    host_ports_[voq.egress_port]->grant_queues[voq.priority].push_back(&voq);
  try_grant(voq.egress_port);
}

// The priorities whose next packet fits in the egress buffer. An empty buffer takes a packet of any size.
// Also removes, from the front of each grant queue, the virtual output queues that have nothing left to
// grant.
unsigned ScheduledSwitch::grantable_priorities(HostPort& egress) {
  unsigned priorities = 0;
  for (unsigned priority = 0; priority < kPriorities; ++priority) {
    sim::Fifo<Voq*>& queue = egress.grant_queues[priority];
    while (!queue.empty() && queue.front()->packets_granted == queue.front()->packets_known)
      queue.pop_front()->is_in_grant_queue = false;
    if (queue.empty()) continue;
    const std::uint64_t granted = egress.granted_bytes[priority];
    if (granted == 0 || granted + queue.front()->ungranted_sizes.front() <= egress.buffer_size)
      priorities |= priority_bit(priority);
  }
  return priorities;
}

void ScheduledSwitch::try_grant(std::uint32_t port_index) {
  HostPort& egress = *host_ports_[port_index];
  if (egress.is_grant_scheduled) return;
  unsigned priorities = grantable_priorities(egress);
  if (priorities != 0 && now() >= egress.next_grant_at) {
    grant_next_burst(port_index, egress.arbiter.choose(spec_.arbitration, priorities));
    priorities = grantable_priorities(egress);
  }
  egress.is_grant_scheduled = priorities != 0;
  if (egress.is_grant_scheduled) schedule(egress.next_grant_at, grant_timer_expired_, port_index);
}

void ScheduledSwitch::grant_next_burst(std::uint32_t port_index, unsigned priority) {
  HostPort& egress = *host_ports_[port_index];
  Voq& voq = *egress.grant_queues[priority].pop_front();
  const std::uint64_t free_bytes =
      egress.buffer_size - std::min(egress.buffer_size, egress.granted_bytes[priority]);
  const std::uint64_t max_bytes = std::min(spec_.voq.credit, free_bytes);
  Burst burst;
  do {
    burst.bytes += voq.ungranted_sizes.pop_front();
    ++burst.packet_count;
    ++voq.packets_granted;
  } while (voq.packets_granted < voq.packets_known && burst.bytes + voq.ungranted_sizes.front() <= max_bytes);
  voq.bursts.push_back(burst);
  egress.granted_bytes[priority] += burst.bytes;
  voq.is_in_grant_queue = voq.packets_granted < voq.packets_known;
  if (voq.is_in_grant_queue) egress.grant_queues[priority].push_back(&voq);

  const std::uint64_t wire_bytes = burst.bytes + burst.packet_count * kPreambleAndGap;
  egress.arbiter.charge(spec_.arbitration, priority, wire_bytes);
  egress.next_grant_at = now() + port(port_index).link().rate.time_for(wire_bytes) * 100 / kGrantRatePercent;
  send_cell({.voq = &voq, .content = Cell::Grant{voq.bursts_granted()}});
}

void ScheduledSwitch::grant_timer_expired(std::uint64_t port_index) {
  host_ports_[port_index]->is_grant_scheduled = false;
  try_grant(static_cast<std::uint32_t>(port_index));
}

void ScheduledSwitch::deliver_complete_bursts(Voq& voq) {
  while (!voq.bursts.empty() && voq.bursts.front().has_left_ingress &&
         voq.bursts.front().cells_in_flight == 0) {
    Burst burst = voq.bursts.pop_front();
    ++voq.bursts_delivered;
    if (const bool was_lost = burst.packets.empty(); was_lost) {
      host_ports_[voq.egress_port]->granted_bytes[voq.priority] -= burst.bytes;
      try_grant(voq.egress_port);
    }
    while (!burst.packets.empty()) enqueue(*switch_ports_[voq.egress_port], burst.packets.pop());
  }
}

}  // namespace verbatim::fabric
