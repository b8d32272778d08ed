#include "emu/fabric/switches/credit_switch.hpp"

namespace verbatim::fabric {

Port& CreditSwitch::add_port(const LinkSpec& link, bool leads_to_host) {
  marking_.push_back({.leads_to_host = leads_to_host});
  return Switch::add_port(link, leads_to_host);
}

// A packet cannot leave faster than it arrives, so the switch cuts through only from its fastest ports.
void CreditSwitch::link_rates_changed() {
  const auto rate_of = [&](std::uint32_t index) { return port(index).link().rate.bits_per_second(); };
  double fastest = 0;
  for (std::uint32_t index = 0; index < port_count(); ++index) fastest = std::max(fastest, rate_of(index));
  for (std::uint32_t index = 0; index < port_count(); ++index)
    port(index).peer().set_peer_cuts_through(rate_of(index) >= fastest);
}

[[gnu::flatten]] void CreditSwitch::receive(Port& port, Packet* packet) {
  if (SwitchPort* egress = find_egress(port, packet)) forward(*egress, packet);
}

void CreditSwitch::forward(SwitchPort& egress, Packet* packet) {
  const unsigned lane = packet->route.priority;
  if (egress.port.is_blocked(lane)) marking_[egress.port.index()].last_out_of_credits[lane] = now();
  if (!egress.port.is_idle_for(lane)) return enqueue(egress, packet);
  egress.lanes[lane].last_moved = now();
  egress.port.transmit(packet);
}

// Only a root of congestion marks packets with FECN. In the terms of annex A10 of the InfiniBand
// specification, a congested port that has credits to send with is a root of congestion. One that lacked
// credits while its queue built up is a victim, and must not mark. A port to a host always counts as a root,
// as if the annex's victim mask, which makes a port mark even as a victim, were set for it. The time that the
// queue took to build up is taken to be the time to send it.
bool CreditSwitch::is_root_of_congestion(const SwitchPort& egress, unsigned lane) const {
  const std::uint64_t queued_bytes = egress.lanes[lane].queued_bytes;
  if (queued_bytes <= spec_.fecn->threshold) return false;
  const MarkingState& state = marking_[egress.port.index()];
  return state.leads_to_host ||
         state.last_out_of_credits[lane] + egress.port.link().rate.time_for(queued_bytes) < now();
}

Packet* CreditSwitch::dequeue(Port& port, unsigned lane) {
  SwitchPort& egress = *switch_ports_[port.index()];
  Packet* packet = pop(egress, lane);
  if (packet == nullptr || !spec_.fecn || packet->ecn != Ecn::kCapable) return packet;
  if (is_root_of_congestion(egress, lane) && random().below(spec_.fecn->marking_rate + 1) == 0)
    mark_congestion(port, *packet);
  return packet;
}

}  // namespace verbatim::fabric
