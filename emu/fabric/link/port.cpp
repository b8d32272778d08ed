#include "emu/fabric/link/port.hpp"

#include <algorithm>

#include "emu/fabric/link/credits.hpp"
#include "emu/fabric/link/pfc.hpp"

namespace verbatim::fabric {

Port::Port(Node& node, std::uint32_t index)
    : node_(node),
      index_(index),
      arbitration_(&node.context().arbitration),
      flow_control_(std::make_unique<Pfc>(*this)) {}

void Port::connect(Port& first, Port& second, const LinkSpec& link) {
  const auto attach = [&](Port& port, Port& peer) {
    port.peer_ = &peer;
    port.peer_scheduler_ = &peer.node_.scheduler();
    port.flight_time_ = link.delay + peer.node_.latency();
    port.set_link(link);
  };
  attach(first, second);
  attach(second, first);
}

void Port::use_credits(std::uint32_t credits_per_lane) {
  flow_control_ = std::make_unique<CreditFlowControl>(*this, credits_per_lane);
  update_flags();
}

void Port::set_arbitration(const Arbitration& rules) {
  arbitration_ = &rules;
  update_flags();
}

void Port::set_link(const LinkSpec& link) {
  link_ = link;
  update_flags();
  flow_control_->link_rate_changed();
}

// Recomputes the members that follow from the link and the flow control. The fast path of `transmit` handles
// no credits, faults, arbitration weights or loopback. It keeps the time of one byte and the flight time as
// 32-bit counts of picoseconds, so it applies only if those counts are exact.
void Port::update_flags() {
  constexpr std::int64_t kMaxWireBytes = UINT16_MAX;
  is_up_ = outages_ == 0;
  is_faulty_ = link_.loss > 0 || link_.corruption > 0;
  uses_credits_ = flow_control_->uses_credits();
  byte_picoseconds_ = static_cast<std::uint32_t>(link_.rate.time_for(1).count());
  flight_picoseconds_ = static_cast<std::uint32_t>(flight_time_.count());
  const bool are_times_exact =
      link_.rate.time_for(kMaxWireBytes) == Time(kMaxWireBytes * byte_picoseconds_) &&
      flight_time_ == Time(flight_picoseconds_);
  const bool is_loopback = peer_ == this;
  has_fast_path_ =
      is_up_ && !is_faulty_ && !uses_credits_ && !is_loopback && !arbitration_->weights && are_times_exact;
}

// Each hop takes one byte, which holds the index of the egress port plus 1. So the path ends early at a port
// whose index does not fit, or at a node that has no fixed egress for the route.
[[gnu::noinline]] CachedPath Port::trace_path(const Route& route) const {
  CachedPath path{.route_epoch = node_.context().route_epoch};
  const Port* port = this;
  for (unsigned shift = 0; shift < 8 * sizeof path.ports; shift += CachedPath::kBitsPerHop) {
    port = port->peer_->node_.fixed_egress(route);
    if (port == nullptr || port->index_ >= UINT8_MAX) break;
    path.ports |= std::uint64_t{port->index_ + 1} << shift;
  }
  return path;
}

[[gnu::noinline, gnu::flatten]] void Port::start_sending() {
  is_sending_ = true;
  if (free_at_ <= node_.now()) {
    send_next();
  } else {
    node_.schedule(free_at_, send_next_);
  }
}

void Port::offer_later(unsigned priority) {
  offered_ |= priority_bit(priority);
  if (is_sending_) return;
  is_sending_ = true;
  node_.schedule(std::max(free_at_, node_.now()), send_next_);
}

// `is_sending_` stays set throughout, because `Node::dequeue` may offer more packets.
[[gnu::flatten]] void Port::send_next(std::uint64_t /*unused*/) {
  const unsigned ready = ready_priorities();
  if (!has_fast_path_ || is_control_frame_due_ || ready == 0) [[unlikely]]
    return send_next_slow_path();
  const unsigned priority = arbiter_.choose(*arbitration_, ready);
  Packet* const packet = node_.dequeue(*this, priority);
  if (packet == nullptr) {
    withdraw(priority);
    return send_first_ready_packet();
  }
  transmit(packet);
  schedule_next_send();
}

[[gnu::noinline]] void Port::send_next_slow_path() {
  if (!is_control_frame_due_) return send_first_ready_packet();
  is_control_frame_due_ = false;
  flow_control_->send_control_frame();
  schedule_next_send();
}

[[gnu::noinline, gnu::flatten]] void Port::send_first_ready_packet() {
  while (const unsigned ready = ready_priorities()) {
    const unsigned priority = arbiter_.choose(*arbitration_, ready);
    Packet* packet = uses_credits_ ? flow_control_->take_held_packet(priority) : nullptr;
    if (packet == nullptr) packet = node_.dequeue(*this, priority);
    if (packet == nullptr) {
      withdraw(priority);
    } else if (transmit_slow_path(packet)) {
      break;
    }
  }
  schedule_next_send();
}

void Port::schedule_next_send() {
  is_sending_ = has_something_to_send();
  if (is_sending_) node_.schedule(free_at_, send_next_);
}

Time Port::occupy_link(std::uint32_t wire_bytes) {
  free_at_ = node_.now() + link_.rate.time_for(wire_bytes);
  return free_at_;
}

[[gnu::noinline, gnu::flatten]] bool Port::transmit_slow_path(Packet* packet) {
  const Time last_bit_at = node_.now() + link_.rate.time_for(packet->wire_bytes);
  if (uses_credits_ && !flow_control_->try_send(packet, last_bit_at)) return false;
  free_at_ = last_bit_at;
  arbiter_.charge(*arbitration_, packet->route.priority, packet->wire_bytes);
  if (!is_up_) {
    node_.drop(*this, packet, DropReason::kLinkDown);
    return true;
  }
  if (const bool is_loopback = peer_ == this; !is_loopback) {
    count_sent(*packet);
    if (Observer* observer = node_.context().packet_observer) observer->sent(*this, *packet);
  }
  if (is_faulty_) {
    if (node_.random().chance(link_.loss)) {
      node_.drop(*this, packet, DropReason::kLinkLoss);
      return true;
    }
    packet->is_corrupt = link_.corruption > 0 && node_.random().chance(link_.corruption);
  }
  // A peer that cuts through needs only InfiniBand's link header (LRH), and not the whole packet.
  const Time last_needed_bit = peer_cuts_through_ ? node_.now() + link_.rate.time_for(kLrhBytes) : free_at_;
  node_.schedule_on(*peer_scheduler_, last_needed_bit + flight_time_, *peer_,
                    std::bit_cast<std::uint64_t>(packet));
  return true;
}

bool Port::loses_control_frame() {
  return is_faulty_ && (node_.random().chance(link_.loss) || node_.random().chance(link_.corruption));
}

void Port::fire(std::uint64_t arriving_packet) {
  auto* const packet = std::bit_cast<Packet*>(arriving_packet);
  if (is_up_ && !packet->is_corrupt) return node_.receive(*this, packet);
  node_.drop(*this, packet, is_up_ ? DropReason::kCorrupt : DropReason::kLinkDown);
}

void Port::begin_outage() {
  ++outages_;
  update_flags();
  flow_control_->link_went_down();
  start_if_ready();
  if (outages_ == 1) node_.link_changed(*this);
}

void Port::end_outage() {
  if (--outages_ > 0) return;
  update_flags();
  flow_control_->link_came_up();
  start_if_ready();
  node_.link_changed(*this);
}

}  // namespace verbatim::fabric
