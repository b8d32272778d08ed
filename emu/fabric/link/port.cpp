#include "emu/fabric/link/port.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "emu/sim/prefetch.hpp"

namespace verbatim::fabric {
namespace {

constexpr std::uint32_t kQuantumBytes = 64;
constexpr std::uint32_t kFlowControlPacket = 6 + kInfiniBandDelimiters;
constexpr std::uint32_t kLocalRouteHeader = 8;

}  // namespace

void Node::drop(const Port& port, Packet* packet, DropReason reason) {
  ++counters_.drops;
  if (medium_.observer != nullptr) medium_.observer->dropped(port, *packet, reason);
  return_credits(*packet, now());
  medium_.packets.release(packet);
}

// Credits come back even over a link that is down, or for a packet that was lost, since a real link's
// counters would be brought into step again.
void Node::send_credits(Packet& packet, Time time) {
  Port& creditor = *std::exchange(packet.creditor, nullptr);
  const LinkSpec& link = creditor.link_;
  send(creditor.node_.scheduler(), time + link.rate.time_for(kFlowControlPacket) + link.delay,
       creditor.arrive_credits_, credits_for(packet) * kPriorities + packet.route.priority);
}

void Port::use_credits(std::uint32_t credits) {
  credits_ = std::make_unique<Credits>();
  credits_->left.fill(credits);
  review();
}

void Port::set_arbitration(const Arbitration& rules) {
  arbitration_ = &rules;
  review();
}

void Port::review() {
  constexpr std::int64_t kLargest = UINT16_MAX;
  up_ = outages_ == 0;
  byte_time_ = static_cast<std::uint32_t>(link_.rate.time_for(1).count());
  short_flight_ = static_cast<std::uint32_t>(flight_.count());
  plain_ = !credits_ && !faulty_ && up() && peer_ != this && !arbitration_->weights &&
           link_.rate.time_for(kLargest) == Time(kLargest * byte_time_) && flight_ == Time(short_flight_);
}

// If there are too few, the port holds the packet, and its lane stands still.
bool Port::spend_credits(Packet* packet) {
  const unsigned lane = packet->route.priority;
  if (credits_->left[lane] < credits_for(*packet)) {
    credits_->held[lane] = packet;
    paused_ |= 1U << lane;
    return false;
  }
  credits_->left[lane] -= credits_for(*packet);
  node_.return_credits(*packet, node_.now() + link_.rate.time_for(packet->wire_bytes));
  packet->creditor = this;
  return true;
}

void Port::arrive_credits(std::uint64_t lane_and_count) {
  const auto lane = static_cast<unsigned>(lane_and_count % kPriorities);
  credits_->left[lane] += static_cast<std::uint32_t>(lane_and_count / kPriorities);
  if (credits_->held[lane] == nullptr || credits_->left[lane] < credits_for(*credits_->held[lane])) return;
  paused_ &= ~(1U << lane);
  offer(lane);
}

void Port::connect(Port& a, Port& b, const LinkSpec& link) {
  a.peer_ = &b;
  b.peer_ = &a;
  a.peer_scheduler_ = &b.node_.scheduler();
  b.peer_scheduler_ = &a.node_.scheduler();
  a.flight_ = link.delay + b.node_.latency_;
  b.flight_ = link.delay + a.node_.latency_;
  a.set_link(link);
  b.set_link(link);
}

Itinerary Port::itinerary_for(const Route& route) const {
  Itinerary itinerary{0, node_.medium_.edition};
  const Port* port = this;
  for (unsigned shift = 0; shift < 64; shift += 8) {
    port = port->peer_->node_.plan(route);
    if (port == nullptr || port->index_ >= UINT8_MAX) break;
    itinerary.ports |= std::uint64_t{port->index_ + 1} << shift;
  }
  return itinerary;
}

// A quantum's time follows the rate, so a pause is renewed at once.
void Port::set_link(const LinkSpec& link) {
  link_ = link;
  faulty_ = link.loss > 0 || link.corruption > 0;
  review();
  if (pausing_ == 0) return;
  pause_due_ = true;
  kick();
}

void Port::start_pump() {
  pump_scheduled_ = true;
  if (free_at_ <= node_.now()) {
    pump();
  } else {
    node_.schedule(free_at_, pump_);
  }
}

void Port::offer_later(unsigned priority) {
  offered_ |= 1U << priority;
  if (pump_scheduled_) return;
  pump_scheduled_ = true;
  node_.schedule(std::max(free_at_, node_.now()), pump_);
}

// `pump_scheduled_` stays set throughout, because `dequeue` may offer more.
void Port::pump() {
  const unsigned ready = offered_ & ~paused_;
  if (!plain_ || pause_due_ || ready == 0) [[unlikely]]
    return pump_with_care();
  const unsigned priority = arbiter_.choose(*arbitration_, ready);
  Packet* const packet = node_.dequeue(*this, priority);
  if (packet == nullptr) {
    withdraw(priority);
    return pull();
  }
  transmit(packet);
  pump_again();
}

void Port::pump_again() {
  pump_scheduled_ = (offered_ & ~paused_) != 0 || pause_due_;
  if (pump_scheduled_) node_.schedule(free_at_, pump_);
}

void Port::pump_with_care() {
  if (!pause_due_) return pull();
  send_pause();
  pump_again();
}

void Port::pull() {
  while (const unsigned ready = offered_ & ~paused_) {
    const unsigned priority = arbiter_.choose(*arbitration_, ready);
    Packet* packet = credits_ ? std::exchange(credits_->held[priority], nullptr) : nullptr;
    if (packet == nullptr) packet = node_.dequeue(*this, priority);
    if (packet == nullptr) {
      withdraw(priority);
      continue;
    }
    transmit_with_care(packet);
    if (!credits_ || credits_->held[priority] == nullptr) break;
  }
  pump_again();
}

void Port::transmit_with_care(Packet* packet) {
  if (credits_ && !spend_credits(packet)) return;
  free_at_ = node_.now() + link_.rate.time_for(packet->wire_bytes);
  arbiter_.charge(*arbitration_, packet->route.priority, packet->wire_bytes);
  if (!up()) return node_.drop(*this, packet, DropReason::kLinkDown);
  if (peer_ != this) {
    node_.counters_.data_packet_hops += static_cast<std::uint64_t>(traits(packet->opcode).carries_data());
    node_.counters_.last_sent = node_.now();
    if (node_.medium_.follower != nullptr) node_.medium_.follower->sent(*this, *packet);
  }
  if (faulty_ && damage(packet)) return;
  const Time taken = cuts_through_ ? node_.now() + link_.rate.time_for(kLocalRouteHeader) : free_at_;
  node_.send(*peer_scheduler_, taken + flight_, *peer_, std::bit_cast<std::uint64_t>(packet));
}

// True if the packet is gone.
bool Port::damage(Packet* packet) {
  if (node_.random().chance(link_.loss)) {
    node_.drop(*this, packet, DropReason::kLinkLoss);
    return true;
  }
  packet->corrupt = link_.corruption > 0 && node_.random().chance(link_.corruption);
  return false;
}

void Port::fire(std::uint64_t argument) {
  auto* const packet = std::bit_cast<Packet*>(argument);
  if (up() && !packet->corrupt) return node_.receive(*this, packet);
  node_.drop(*this, packet, up() ? DropReason::kCorrupt : DropReason::kLinkDown);
}

void Port::anticipate(std::uint64_t argument, unsigned depth) const {
  const Packet& packet = *std::bit_cast<const Packet*>(argument);
  if (depth > 0) return node_.anticipate_receive(*this, packet, depth);
  sim::fetch_ahead(&packet);
  sim::fetch_ahead(&node_, &node_.latency_);
}

void Port::Pump::anticipate(std::uint64_t /*unused*/, unsigned depth) const {
  depth == 0 ? sim::fetch_ahead(&port) : port.node_.anticipate_dequeue(port, depth);
}

Time Port::pause_time() const { return link_.rate.time_for(node_.medium_.pause_quanta * kQuantumBytes); }

void Port::set_pausing(unsigned priorities, bool pause) {
  const unsigned changed = priorities & (pause ? ~pausing_ : pausing_);
  if (changed == 0) return;
  pausing_ ^= changed;
  node_.counters_.pfc_pauses += static_cast<std::uint64_t>(pause);
  announce(changed);
}

void Port::announce(unsigned priorities) {
  for (unsigned priority = 0; node_.medium_.observer != nullptr && priority < kPriorities; ++priority) {
    if ((priorities >> priority & 1U) != 0)
      node_.medium_.observer->paused(*this, priority, pausing(priority) ? node_.medium_.pause_quanta : 0);
  }
  pause_due_ = true;
  kick();
}

// A frame speaks for all priorities, and is renewed when half of its time has passed.
void Port::send_pause() {
  pause_due_ = false;
  const bool renews = std::exchange(announced_, pausing_) == pausing_;
  free_at_ = node_.now() + link_.rate.time_for(kSmallestWireSize);
  if (pausing_ != 0) {
    const Time due = node_.now() + pause_time() / 2;
    if (const Time before = std::exchange(renew_at_, due); before > due)
      node_.schedule_chore(due, renew_pause_);
  }
  if (!up()) return;
  const Time arrival = free_at_ + link_.delay;
  if (faulty_ && (node_.random().chance(link_.loss) || node_.random().chance(link_.corruption))) {
    // The peer's last pause may now run out, and the run must last until it has.
    renews ? node_.send_chore(*peer_scheduler_, arrival, peer_->miss_pause_, 0)
           : node_.schedule(arrival + pause_time(), keep_alive_);
  } else if (renews) {
    node_.send_chore(*peer_scheduler_, arrival, peer_->arrive_pause_, pausing_);
  } else {
    node_.send(*peer_scheduler_, arrival, peer_->arrive_pause_, pausing_);
  }
}

void Port::renew_pause(std::uint64_t /*unused*/) {
  if (renew_at_ == kNever) return;
  if (renew_at_ > node_.now()) return node_.schedule_chore(renew_at_, renew_pause_);
  renew_at_ = kNever;
  if (pausing_ != 0 && up()) announce(pausing_);
}

void Port::arrive_pause(std::uint64_t priorities) {
  if (!up()) return;
  paused_ = static_cast<std::uint8_t>(priorities);
  const Time end = node_.now() + pause_time();
  if (paused_ != 0 && std::exchange(paused_until_, end) > end) node_.schedule_chore(end, end_pause_);
  kick();
}

void Port::miss_pause(std::uint64_t /*unused*/) {
  if ((offered_ & paused_) != 0) node_.schedule(node_.now() + pause_time(), keep_alive_);
}

void Port::end_pause(std::uint64_t /*unused*/) {
  if (paused_until_ == kNever) return;
  if (paused_ != 0 && paused_until_ > node_.now()) return node_.schedule_chore(paused_until_, end_pause_);
  paused_until_ = kNever;
  paused_ = 0;
  kick();
}

void Port::begin_outage() {
  ++outages_;
  review();
  if (!credits_) paused_ = 0;
  kick();
  if (outages_ == 1) node_.link_changed(*this);
}

void Port::end_outage() {
  if (--outages_ > 0) return;
  review();
  announced_ = 0;  // the peer has forgotten its pauses
  pause_due_ = pausing_ != 0;
  kick();
  node_.link_changed(*this);
}

}  // namespace verbatim::fabric
