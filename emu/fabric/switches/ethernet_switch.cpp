#include "emu/fabric/switches/ethernet_switch.hpp"

#include <utility>

#include "emu/sim/ensure.hpp"

namespace verbatim::fabric {

EthernetSwitch::EthernetSwitch(Context& context, NodeId id, const SwitchEnvironment& environment)
    : Switch(context, id, environment, PortChoice::kEcmpHash),
      pfc_(spec_.pfc.value_or(PfcSpec{})),
      lossless_priorities_(spec_.lossless_priorities()),
      shared_size_(spec_.buffer),
      report_deadlocks_(environment.report_deadlocks) {}

Port& EthernetSwitch::add_port(const LinkSpec& link, bool leads_to_host) {
  const std::uint64_t headroom = spec_.headroom(link);
  ensure(headroom < shared_size_, "a switch's buffer is larger than its ports' headroom");
  shared_size_ -= headroom;
  headroom_sizes_.push_back(headroom);
  if (pfc_.watchdog) watchdogs_.resize(headroom_sizes_.size() * kPriorities);
  return Switch::add_port(link, leads_to_host);
}

[[gnu::flatten]] void EthernetSwitch::receive(Port& port, Packet* packet) {
  if (SwitchPort* egress = find_egress(port, packet)) forward(*egress, packet);
}

void EthernetSwitch::forward(SwitchPort& egress, Packet* packet) {
  if (egress.port.is_idle_for(packet->route.priority)) {
    egress.port.transmit(packet);
  } else {
    buffer(egress, packet);
  }
}

// Handles the usual case itself: a lossless packet whose ingress is within its threshold.
[[gnu::noinline, gnu::flatten]] void EthernetSwitch::buffer(SwitchPort& egress, Packet* packet) {
  const std::uint64_t bytes = packet->frame_bytes();
  Lane& ingress = ingress_lane_of(*packet);
  if (!is_lossless(packet->route.priority) || ingress.is_ingress_paused || pfc_.watchdog ||
      total_used_ + bytes > shared_size_ ||
      ingress.ingress_shared_bytes + bytes > dynamic_threshold(pfc_.alpha)) [[unlikely]]
    return buffer_slow_path(egress, packet);
  ingress.ingress_shared_bytes += bytes;
  shared_used_ += bytes;
  total_used_ += bytes;
  enqueue(egress, packet);
}

[[gnu::noinline]] void EthernetSwitch::buffer_slow_path(SwitchPort& egress, Packet* packet) {
  const unsigned priority = packet->route.priority;
  if (pfc_.watchdog && !passes_watchdog(egress.port, priority))
    return drop(egress.port, packet, DropReason::kWatchdog);
  if (!reserve_space(egress.lanes[priority], *packet))
    return drop(egress.port, packet, DropReason::kBufferFull);
  enqueue(egress, packet);
}

std::uint64_t EthernetSwitch::dynamic_threshold(double alpha) const {
  // The casts go through signed integers, which convert to and from double in one instruction. The cap keeps
  // a huge alpha from overflowing them.
  constexpr double kMaxThreshold = 0x1p62;
  const auto free_bytes = static_cast<std::int64_t>(shared_size_ - shared_used_);
  const double threshold = std::min(alpha * static_cast<double>(free_bytes), kMaxThreshold);
  return static_cast<std::uint64_t>(static_cast<std::int64_t>(threshold));
}

void EthernetSwitch::set_ingress_paused(const Packet& packet, bool is_paused) {
  ingress_lane_of(packet).is_ingress_paused = is_paused;
  port(packet.ingress_port).flow_control().set_pausing(priority_bit(packet.route.priority), is_paused);
}

// Charges the packet to the shared buffer or to its ingress port's headroom, and pauses that port if it is
// over its threshold. Returns false if the packet must be dropped.
bool EthernetSwitch::reserve_space(const Lane& egress, const Packet& packet) {
  const std::uint64_t bytes = packet.frame_bytes();
  // A port's priorities share its headroom. When several need it at once, they borrow any space that is free.
  if (total_used_ + bytes > spec_.buffer) return false;
  const bool fits_in_shared = shared_used_ + bytes <= shared_size_;
  Lane& ingress = ingress_lane_of(packet);
  if (!is_lossless(packet.route.priority)) {
    if (!fits_in_shared || egress.queued_bytes + bytes > dynamic_threshold(spec_.lossy_alpha)) return false;
    shared_used_ += bytes;
  } else if (fits_in_shared && !ingress.is_ingress_paused &&
             ingress.ingress_shared_bytes + bytes <= dynamic_threshold(pfc_.alpha)) {
    ingress.ingress_shared_bytes += bytes;
    shared_used_ += bytes;
  } else {
    const bool fits_in_headroom =
        ingress.ingress_headroom_bytes + bytes <= headroom_sizes_[packet.ingress_port];
    if (fits_in_headroom) ingress.ingress_headroom_bytes += bytes;
    // Only a departure lifts a pause, so an ingress that holds nothing must not begin one.
    set_ingress_paused(packet, ingress.ingress_headroom_bytes + ingress.ingress_shared_bytes > 0);
    if (!fits_in_headroom) return false;
  }
  total_used_ += bytes;
  return true;
}

// Handles the usual case itself: a lossless packet whose ingress is not paused, and so has nothing in its
// headroom.
void EthernetSwitch::release_space(const Packet& packet) {
  const std::uint64_t bytes = packet.frame_bytes();
  Lane& ingress = ingress_lane_of(packet);
  if (!is_lossless(packet.route.priority) || ingress.is_ingress_paused) [[unlikely]]
    return release_space_slow_path(packet);
  ingress.ingress_shared_bytes -= bytes;
  shared_used_ -= bytes;
  total_used_ -= bytes;
}

[[gnu::noinline]] void EthernetSwitch::release_space_slow_path(const Packet& packet) {
  const std::uint64_t bytes = packet.frame_bytes();
  total_used_ -= bytes;
  if (!is_lossless(packet.route.priority)) {
    shared_used_ -= bytes;
    return;
  }
  Lane& ingress = ingress_lane_of(packet);
  const std::uint64_t from_headroom = std::min(bytes, ingress.ingress_headroom_bytes);
  ingress.ingress_headroom_bytes -= from_headroom;
  ingress.ingress_shared_bytes -= bytes - from_headroom;
  shared_used_ -= bytes - from_headroom;
  if (ingress.ingress_headroom_bytes > 0) return;
  const std::uint64_t held = ingress.ingress_shared_bytes;
  if (held == 0 || held + pfc_.resume_offset <= dynamic_threshold(pfc_.alpha))
    set_ingress_paused(packet, false);
}

Packet* EthernetSwitch::dequeue(Port& port, unsigned priority) {
  SwitchPort& egress = *switch_ports_[port.index()];
  Packet* packet = pop(egress, priority);
  if (packet == nullptr) return nullptr;
  if (spec_.ecn && packet->ecn == Ecn::kCapable &&
      spec_.ecn->should_mark(egress.lanes[priority].queued_bytes, random()))
    mark_congestion(port, *packet);
  release_space(*packet);
  return packet;
}

// Returns false if the PFC watchdog has recently emptied this queue and the queue is still paused, so that
// the packet must be dropped. Otherwise starts the queue's watchdog timer, since the packet is about to wait
// in it.
bool EthernetSwitch::passes_watchdog(const Port& egress, unsigned priority) {
  const std::size_t port_and_priority = egress.index() * kPriorities + priority;
  Watchdog& watchdog = watchdogs_[port_and_priority];
  if (now() < watchdog.drop_until && egress.is_blocked(priority)) return false;
  if (!std::exchange(watchdog.is_timer_running, true))
    schedule(now() + pfc_.watchdog->detect, watchdog_timer_expired_, port_and_priority);
  return true;
}

void EthernetSwitch::watchdog_timer_expired(std::uint64_t port_and_priority) {
  const auto priority = static_cast<unsigned>(port_and_priority % kPriorities);
  SwitchPort& egress = *switch_ports_[port_and_priority / kPriorities];
  const Lane& lane = egress.lanes[priority];
  Watchdog& watchdog = watchdogs_[port_and_priority];
  if (lane.queue.empty()) {
    watchdog.is_timer_running = false;
    return;
  }
  const Time deadline = lane.last_moved + pfc_.watchdog->detect;
  if (deadline > now()) return schedule(deadline, watchdog_timer_expired_, port_and_priority);
  if (!egress.port.is_blocked(priority))
    return schedule(now() + pfc_.watchdog->detect, watchdog_timer_expired_, port_and_priority);

  watchdog.is_timer_running = false;
  report_deadlocks_();  // before emptying the queue destroys the evidence
  if (Observer* observer = context().observer)
    observer->watchdog_fired({.port = &egress.port, .priority = priority, .bytes = lane.queued_bytes});
  watchdog.drop_until = now() + pfc_.watchdog->restore;
  while (Packet* packet = pop(egress, priority)) {
    release_space(*packet);
    drop(egress.port, packet, DropReason::kWatchdog);
  }
}

}  // namespace verbatim::fabric
