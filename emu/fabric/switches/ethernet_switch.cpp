#include "emu/fabric/switches/ethernet_switch.hpp"

#include <utility>

#include "emu/sim/ensure.hpp"

namespace verbatim::fabric {

EthernetSwitch::EthernetSwitch(Medium& medium, NodeId id, const SwitchSpec& spec, Routing& routing,
                               std::function<void()> before_storm)
    : Switch(medium, id, spec, routing),
      pfc_(spec.pfc.value_or(PfcSpec{})),
      lossless_(spec.lossless()),
      shared_size_(spec.buffer),
      before_storm_(std::move(before_storm)) {}

Port& EthernetSwitch::add_port(const LinkSpec& link, bool to_host) {
  const std::uint64_t headroom = spec_.headroom(link);
  ensure(headroom < shared_size_, "a switch's buffer is larger than its ports' headroom");
  shared_size_ -= headroom;
  headrooms_.push_back(headroom);
  if (pfc_.watchdog) watches_.resize(headrooms_.size() * kPriorities);
  return Switch::add_port(link, to_host);
}

void EthernetSwitch::receive(Port& port, Packet* packet) {
  if (Interface* out = route(port, packet)) forward(*out, packet);
}

void EthernetSwitch::forward(Interface& out, Packet* packet) {
  const unsigned priority = packet->route.priority;
  out.port.idle_for(priority) ? out.port.transmit(packet) : hold(out, packet);
}

// What `admit` does for a lossless packet that is well within its threshold.
void EthernetSwitch::hold(Interface& out, Packet* packet) {
  const unsigned priority = packet->route.priority;
  const std::uint64_t bytes = packet->frame_bytes();
  Interface& in = *interfaces_[packet->ingress_port];
  Lane& charge = in.lanes[priority];
  if (!lossless(priority) || in.port.pausing(priority) || pfc_.watchdog || used_ + bytes > shared_size_ ||
      charge.in_shared + bytes > threshold(pfc_.alpha)) [[unlikely]]
    return hold_with_care(out, packet);
  charge.in_shared += bytes;
  shared_used_ += bytes;
  used_ += bytes;
  enqueue(out, packet);
}

void EthernetSwitch::hold_with_care(Interface& out, Packet* packet) {
  const unsigned priority = packet->route.priority;
  if (pfc_.watchdog && !passes_watchdog(out.port, priority))
    return drop(out.port, packet, DropReason::kWatchdog);
  if (!admit(out.lanes[priority], *packet)) return drop(out.port, packet, DropReason::kBufferFull);
  enqueue(out, packet);
}

std::uint64_t EthernetSwitch::threshold(double alpha) const {
  // Through signed numbers, which convert in one instruction.
  const auto free = static_cast<std::int64_t>(shared_size_ - shared_used_);
  return static_cast<std::uint64_t>(
      static_cast<std::int64_t>(std::min(alpha * static_cast<double>(free), 0x1p62)));
}

bool EthernetSwitch::admit(const Lane& egress, const Packet& packet) {
  const std::uint64_t bytes = packet.frame_bytes();
  const unsigned priority = packet.route.priority;
  // A port's priorities share its headroom; when several need it at once, they borrow what is free.
  if (used_ + bytes > spec_.buffer) return false;
  const bool fits = shared_used_ + bytes <= shared_size_;
  Port& in = port(packet.ingress_port);
  Lane& charge = interfaces_[packet.ingress_port]->lanes[priority];
  if (!lossless(priority)) {
    if (!fits || egress.queued + bytes > threshold(spec_.lossy_alpha)) return false;
    shared_used_ += bytes;
  } else if (fits && !in.pausing(priority) && charge.in_shared + bytes <= threshold(pfc_.alpha)) {
    charge.in_shared += bytes;
    shared_used_ += bytes;
  } else {
    const bool room = charge.in_headroom + bytes <= headrooms_[packet.ingress_port];
    if (room) charge.in_headroom += bytes;
    // Only a departure lifts a pause, so an ingress that holds nothing must not begin one.
    in.set_pausing(1U << priority, charge.in_headroom + charge.in_shared > 0);
    if (!room) return false;
  }
  used_ += bytes;
  return true;
}

// An ingress that does not pause has nothing in its headroom.
void EthernetSwitch::release(const Packet& packet) {
  const std::uint64_t bytes = packet.frame_bytes();
  const unsigned priority = packet.route.priority;
  Interface& in = *interfaces_[packet.ingress_port];
  if (!lossless(priority) || in.port.pausing(priority)) [[unlikely]]
    return release_with_care(packet);
  in.lanes[priority].in_shared -= bytes;
  shared_used_ -= bytes;
  used_ -= bytes;
}

void EthernetSwitch::release_with_care(const Packet& packet) {
  const std::uint64_t bytes = packet.frame_bytes();
  const unsigned priority = packet.route.priority;
  used_ -= bytes;
  if (!lossless(priority)) {
    shared_used_ -= bytes;
    return;
  }
  Lane& charge = interfaces_[packet.ingress_port]->lanes[priority];
  const std::uint64_t from_headroom = std::min(bytes, charge.in_headroom);
  charge.in_headroom -= from_headroom;
  charge.in_shared -= bytes - from_headroom;
  shared_used_ -= bytes - from_headroom;
  if (Port& in = port(packet.ingress_port);
      in.pausing(priority) && charge.in_headroom == 0 &&
      (charge.in_shared == 0 || charge.in_shared + pfc_.resume_offset <= threshold(pfc_.alpha))) {
    in.set_pausing(1U << priority, false);
  }
}

Packet* EthernetSwitch::dequeue(Port& port, unsigned priority) {
  Interface& out = *interfaces_[port.index()];
  Packet* packet = take(out, priority);
  if (packet == nullptr) return nullptr;
  if (spec_.ecn && packet->ecn == Ecn::kCapable && spec_.ecn->marks(out.lanes[priority].queued, random()))
    mark(port, *packet);
  release(*packet);
  return packet;
}

bool EthernetSwitch::passes_watchdog(const Port& out, unsigned priority) {
  const std::size_t index = out.index() * kPriorities + priority;
  Watch& watch = watches_[index];
  if (now() < watch.storm_until && out.blocked(priority)) return false;
  if (!std::exchange(watch.armed, true)) schedule(now() + pfc_.watchdog->detect, watchdog_, index);
  return true;
}

void EthernetSwitch::watchdog(std::uint64_t port_and_priority) {
  const auto priority = static_cast<unsigned>(port_and_priority % kPriorities);
  Interface& out = *interfaces_[port_and_priority / kPriorities];
  const Lane& lane = out.lanes[priority];
  Watch& watch = watches_[port_and_priority];
  const Time due = lane.moved_at + pfc_.watchdog->detect;
  if (!lane.queue.empty() && (due > now() || !out.port.blocked(priority)))
    return schedule(due > now() ? due : now() + pfc_.watchdog->detect, watchdog_, port_and_priority);
  watch.armed = false;
  if (lane.queue.empty()) return;
  before_storm_();
  if (medium_.observer != nullptr) medium_.observer->stormed({&out.port, priority, lane.queued});
  watch.storm_until = now() + pfc_.watchdog->restore;
  while (Packet* packet = take(out, priority)) {
    release(*packet);
    drop(out.port, packet, DropReason::kWatchdog);
  }
}

}  // namespace verbatim::fabric
