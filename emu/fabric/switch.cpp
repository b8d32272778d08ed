#include "emu/fabric/switch.hpp"

#include <algorithm>

#include "emu/sim/ensure.hpp"

namespace verbatim::fabric {

std::uint64_t SwitchSpec::headroom(const LinkSpec& link) const {
  if (!pfc) return 0;
  // What can still arrive after the decision to pause: a round trip and this switch's pipeline; the packet
  // that crossed the threshold; one that the pause frame waits behind; the frame; and one that the peer has
  // begun.
  constexpr std::uint64_t kLargestPacket =
      wire_size(Framing::kRoceV2Ipv6, Opcode::kWriteOnlyWithImmediate, kLargestMtu);
  return pfc->headroom.value_or(link.rate.bytes_in(2 * link.delay + latency) + 3 * kLargestPacket +
                                kSmallestWireSize);
}

Switch::Switch(Medium& medium, NodeId id, const SwitchSpec& spec, Routing& routing)
    : Node(medium, id, spec.latency),
      spec_(spec),
      pfc_(spec.pfc.value_or(PfcSpec{})),
      routing_(routing),
      hash_seed_(random().next()),
      stride_(spec.credits ? routing.stride(id) : 0),
      lossless_(spec.pfc ? pfc_.priorities : 0),
      shared_size_(spec.buffer) {}

Port& Switch::add_port(const LinkSpec& link) {
  const std::uint64_t headroom = spec_.headroom(link);
  ensure(headroom < shared_size_, "a switch's buffer is larger than its ports' headroom");
  shared_size_ -= headroom;
  const auto index = static_cast<std::uint32_t>(interfaces_.size());
  return interfaces_.emplace_back(std::make_unique<Interface>(*this, index, headroom))->port;
}

Port* Switch::egress(const Route& route) {
  const auto ports = routing_.ports(id(), route.destination);
  if (ports.empty()) return nullptr;
  if (ports.size() == 1) return &interfaces_[ports.front()]->port;
  if (stride_ != 0) return &interfaces_[ports[route.destination / stride_ % ports.size()]]->port;
  // Of the 5-tuple only these fields vary. RoCEv1 has no UDP header, so its port is 0.
  const std::uint64_t fields = static_cast<std::uint64_t>(route.source) << 40 ^
                               static_cast<std::uint64_t>(route.destination) << 16 ^ route.udp_source_port;
  const std::uint64_t hash = sim::mix(fields ^ hash_seed_) >> 32;
  return &interfaces_[ports[hash * ports.size() >> 32]]->port;
}

void Switch::receive(Port& port, Packet* packet) {
  Port* const out = egress(packet->route);
  if (out != nullptr) return forward(port, out, packet);
  if (!is_group(packet->route.destination)) return drop(port, packet, DropReason::kNoRoute);
  for (const std::uint32_t branch :
       routing_.branches(id(), packet->route.source, groups().members(packet->route.destination)))
    forward(port, &interfaces_[branch]->port, packets().copy(*packet));
  return_credits(*packet, now());
  packets().release(packet);
}

void Switch::forward(const Port& port, Port* out, Packet* packet) {
  const unsigned priority = packet->route.priority;
  if (out->idle_for(priority)) return out->transmit(packet);

  Lane& lane = interfaces_[out->index()]->lanes[priority];
  if (!spec_.credits && !admit(*interfaces_[port.index()], lane, *packet))
    return drop(*out, packet, DropReason::kBufferFull);
  packet->ingress_port = port.index();
  lane.queue.push(packet);
  lane.queued += packet->frame_bytes();
  counters_.queue_peak_bytes = std::max(counters_.queue_peak_bytes, lane.queued);
  out->offer(priority);
}

std::uint64_t Switch::threshold(double alpha) const {
  const std::uint64_t free = shared_size_ - shared_used_;
  return static_cast<std::uint64_t>(alpha * static_cast<double>(free));
}

bool Switch::admit(Interface& ingress, const Lane& egress, const Packet& packet) {
  const std::uint64_t bytes = packet.frame_bytes();
  const unsigned priority = packet.route.priority;
  // A port's priorities share its headroom; when several need it at once, they borrow what is free.
  if (used_ + bytes > spec_.buffer) return false;
  const bool fits = shared_used_ + bytes <= shared_size_;
  Lane& lane = ingress.lanes[priority];
  if (!lossless(priority)) {
    if (!fits || egress.queued + bytes > threshold(spec_.lossy_alpha)) return false;
    shared_used_ += bytes;
  } else if (fits && !ingress.port.pausing(priority) &&
             lane.ingress_shared + bytes <= threshold(pfc_.alpha)) {
    lane.ingress_shared += bytes;
    shared_used_ += bytes;
  } else {
    const bool room = lane.ingress_headroom + bytes <= ingress.headroom;
    if (room) lane.ingress_headroom += bytes;
    // Only a departure lifts a pause, so an ingress that holds nothing must not begin one.
    ingress.port.set_pausing(priority, lane.ingress_headroom + lane.ingress_shared > 0);
    if (!room) return false;
  }
  used_ += bytes;
  return true;
}

void Switch::release(const Packet& packet) {
  const std::uint64_t bytes = packet.frame_bytes();
  const unsigned priority = packet.route.priority;
  used_ -= bytes;
  if (!lossless(priority)) {
    shared_used_ -= bytes;
    return;
  }
  Interface& ingress = *interfaces_[packet.ingress_port];
  Lane& lane = ingress.lanes[priority];
  const std::uint64_t from_headroom = std::min(bytes, lane.ingress_headroom);
  lane.ingress_headroom -= from_headroom;
  lane.ingress_shared -= bytes - from_headroom;
  shared_used_ -= bytes - from_headroom;
  if (ingress.port.pausing(priority) && lane.ingress_headroom == 0 &&
      (lane.ingress_shared == 0 || lane.ingress_shared + pfc_.resume_offset <= threshold(pfc_.alpha))) {
    ingress.port.set_pausing(priority, false);
  }
}

void Switch::mark(const Port& port, Packet& packet, std::uint64_t queued) {
  if (!spec_.ecn || packet.ecn != Ecn::kCapable || queued <= spec_.ecn->kmin) return;
  const EcnSpec& red = *spec_.ecn;
  if (queued <= red.kmax && !random().chance(red.pmax * static_cast<double>(queued - red.kmin) /
                                             static_cast<double>(red.kmax - red.kmin))) {
    return;
  }
  packet.ecn = Ecn::kCongestionExperienced;
  ++counters_.ecn_marks;
  if (medium_.observer != nullptr) medium_.observer->marked(port, packet);
}

Packet* Switch::dequeue(Port& port, unsigned priority) {
  Lane& lane = interfaces_[port.index()]->lanes[priority];
  if (lane.queue.empty()) return nullptr;  // the port had held the last one
  Packet* packet = lane.queue.pop();
  lane.queued -= packet->frame_bytes();
  if (lane.queue.empty()) port.withdraw(priority);
  mark(port, *packet, lane.queued);
  if (!spec_.credits) release(*packet);
  return packet;
}

}  // namespace verbatim::fabric
