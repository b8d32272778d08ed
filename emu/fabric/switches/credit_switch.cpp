#include "emu/fabric/switches/credit_switch.hpp"

namespace verbatim::fabric {

Port& CreditSwitch::add_port(const LinkSpec& link, bool to_host) {
  egresses_.push_back({to_host});
  return Switch::add_port(link, to_host);
}

void CreditSwitch::receive(Port& port, Packet* packet) {
  if (Interface* out = route(port, packet)) forward(*out, packet);
}

void CreditSwitch::forward(Interface& out, Packet* packet) {
  const unsigned lane = packet->route.priority;
  if (out.port.blocked(lane)) egresses_[out.port.index()].starved_at[lane] = now();
  if (!out.port.idle_for(lane)) return enqueue(out, packet);
  out.lanes[lane].moved_at = now();
  out.port.transmit(packet);
}

// A port that has credits to send with is a root; one that lacked them while its queue built up is a victim,
// and must not mark. A host's port counts as a root in any case, as the victim mask is meant to be set.
bool CreditSwitch::is_root_of_congestion(const Interface& out, unsigned lane) const {
  const Egress& egress = egresses_[out.port.index()];
  const std::uint64_t queued = out.lanes[lane].queued;
  return queued > spec_.fecn->threshold &&
         (egress.to_host || egress.starved_at[lane] + out.port.link().rate.time_for(queued) < now());
}

Packet* CreditSwitch::dequeue(Port& port, unsigned priority) {
  Interface& out = *interfaces_[port.index()];
  Packet* packet = take(out, priority);
  if (packet != nullptr && spec_.fecn && packet->ecn == Ecn::kCapable &&
      is_root_of_congestion(out, priority) && random().below(spec_.fecn->marking_rate + 1) == 0)
    mark(port, *packet);
  return packet;
}

}  // namespace verbatim::fabric
