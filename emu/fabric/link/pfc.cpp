#include "emu/fabric/link/pfc.hpp"

#include <utility>

namespace verbatim::fabric {

Time Pfc::pause_duration() const {
  constexpr std::uint32_t kQuantumBytes = 64;  // a pause quantum is the time of 512 bits
  return port_.link().rate.time_for(node().context().pause_quanta * kQuantumBytes);
}

void Pfc::set_pausing(unsigned priorities, bool pause) {
  const unsigned changed = priorities & (pause ? ~pausing_ : pausing_);
  if (changed == 0) return;
  pausing_ ^= changed;
  if (pause) ++node().counters().pfc_pauses;
  request_frame(changed);
}

void Pfc::request_frame(unsigned changed_priorities) {
  const Context& context = node().context();
  for (unsigned priority = 0; context.observer != nullptr && priority < kPriorities; ++priority) {
    if (has_priority(changed_priorities, priority))
      context.observer->paused(port_, priority, has_priority(pausing_, priority) ? context.pause_quanta : 0);
  }
  port_.set_control_frame_due(true);
  port_.start_if_ready();
}

// One frame covers all priorities. It is renewed when half of its time has passed. A renewal is a background
// event, so that a deadlock does not keep the run going for ever.
void Pfc::send_control_frame() {
  const bool is_renewal = std::exchange(in_last_frame_, pausing_) == pausing_;
  const Time arrival = port_.occupy_link(kMinEthernetWireBytes) + port_.link().delay;
  if (pausing_ != 0) {
    const Time renew_at = node().now() + pause_duration() / 2;
    // The deadline is kNever unless an event is pending. An earlier event will schedule itself again.
    const bool has_earlier_event = std::exchange(renew_at_, renew_at) <= renew_at;
    if (!has_earlier_event) node().schedule_background(renew_at, renewal_timer_expired_);
  }
  if (!port_.is_up()) return;

  auto& peer = static_cast<Pfc&>(port_.peer().flow_control());
  const sim::Scheduler& peer_scheduler = peer.node().scheduler();
  // A lost frame leaves the peer's last pause to run out by itself. That timer is a background event, so
  // `keep_running_`, which does nothing, makes the run last until then. For a lost renewal the peer does this
  // itself, and only if it has packets that are paused.
  const bool is_lost = port_.loses_control_frame();
  if (is_lost && is_renewal) {
    node().schedule_background_on(peer_scheduler, arrival, peer.renewal_was_lost_, 0);
  } else if (is_lost) {
    node().schedule(arrival + pause_duration(), keep_running_);
  } else if (is_renewal) {
    node().schedule_background_on(peer_scheduler, arrival, peer.receive_frame_, pausing_);
  } else {
    node().schedule_on(peer_scheduler, arrival, peer.receive_frame_, pausing_);
  }
}

void Pfc::renewal_timer_expired(std::uint64_t /*unused*/) {
  if (renew_at_ == kNever) return;
  if (renew_at_ > node().now()) return node().schedule_background(renew_at_, renewal_timer_expired_);
  renew_at_ = kNever;
  if (pausing_ != 0 && port_.is_up()) request_frame(pausing_);
}

void Pfc::receive_frame(std::uint64_t paused_priorities) {
  if (!port_.is_up()) return;
  port_.set_blocked_priorities(static_cast<unsigned>(paused_priorities));
  if (paused_priorities != 0) {
    const Time until = node().now() + pause_duration();
    const bool has_earlier_event = std::exchange(paused_until_, until) <= until;
    if (!has_earlier_event) node().schedule_background(until, pause_timer_expired_);
  }
  port_.start_if_ready();
}

void Pfc::renewal_was_lost(std::uint64_t /*unused*/) {
  const bool has_paused_packets = (port_.offered() & port_.blocked_priorities()) != 0;
  if (has_paused_packets) node().schedule(node().now() + pause_duration(), keep_running_);
}

void Pfc::pause_timer_expired(std::uint64_t /*unused*/) {
  if (paused_until_ == kNever) return;
  if (port_.blocked_priorities() != 0 && paused_until_ > node().now())
    return node().schedule_background(paused_until_, pause_timer_expired_);
  paused_until_ = kNever;
  port_.set_blocked_priorities(0);
  port_.start_if_ready();
}

void Pfc::link_went_down() { port_.set_blocked_priorities(0); }

void Pfc::link_came_up() {
  in_last_frame_ = 0;  // the peer has forgotten its pauses
  port_.set_control_frame_due(pausing_ != 0);
}

// The length of a quantum follows the rate, so a pause is renewed at once.
void Pfc::link_rate_changed() {
  if (pausing_ == 0) return;
  port_.set_control_frame_due(true);
  port_.start_if_ready();
}

}  // namespace verbatim::fabric
