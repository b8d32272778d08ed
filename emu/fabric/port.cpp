#include "emu/fabric/port.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace verbatim::fabric {
namespace {

// Congestion notifications travel on priority 6, which NVIDIA's RoCE preset serves strictly.
constexpr unsigned kStrictPriorities = 0b1100'0000;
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
void Node::return_credits(Packet& packet, Time time) {
  if (Port* const creditor = std::exchange(packet.creditor, nullptr)) {
    const LinkSpec& link = creditor->link_;
    schedule(time + link.rate.time_for(kFlowControlPacket) + link.delay, creditor->arrive_credits_,
             credits_for(packet) * kPriorities + packet.route.priority);
  }
}

void Port::use_credits(std::uint32_t credits, bool cuts_through) {
  credits_ = std::make_unique<Credits>(Credits{{}, {}, cuts_through});
  credits_->left.fill(credits);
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
  a.link_ = b.link_ = link;
  a.flight_ = link.delay + b.node_.latency_;
  b.flight_ = link.delay + a.node_.latency_;
}

void Port::kick() {
  if (pump_scheduled_ || ((offered_ & ~paused_) == 0 && pausing_ == announced_)) return;
  pump_scheduled_ = true;
  if (free_at_ <= node_.now()) {
    pump(0);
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
void Port::pump(std::uint64_t /*unused*/) {
  if (pausing_ != announced_) {
    announced_ = pausing_;
    free_at_ = node_.now() + link_.rate.time_for(kSmallestWireSize);
    if (up()) node_.schedule(free_at_ + link_.delay, peer_->arrive_pause_, announced_);
  } else {
    while (const unsigned ready = offered_ & ~paused_) {
      const unsigned priority = arbitrate(ready);
      Packet* packet = credits_ ? std::exchange(credits_->held[priority], nullptr) : nullptr;
      if (packet == nullptr) packet = node_.dequeue(*this, priority);
      if (packet == nullptr) {
        withdraw(priority);
        continue;
      }
      transmit(packet);
      if (!credits_ || credits_->held[priority] == nullptr) break;
    }
  }
  pump_scheduled_ = (offered_ & ~paused_) != 0 || pausing_ != announced_;
  if (pump_scheduled_) node_.schedule(free_at_, pump_);
}

unsigned Port::arbitrate(unsigned ready) {
  if ((ready & kStrictPriorities) != 0 && !credits_) return std::bit_width(ready) - 1;
  const unsigned later = ready & (~1U << last_served_);
  last_served_ = static_cast<std::uint8_t>(std::countr_zero(later != 0 ? later : ready));
  return last_served_;
}

void Port::transmit(Packet* packet) {
  if (credits_ && !spend_credits(packet)) return;
  free_at_ = node_.now() + link_.rate.time_for(packet->wire_bytes);
  if (!up()) return node_.drop(*this, packet, DropReason::kLinkDown);
  if (peer_ != this) {
    node_.counters_.data_packet_hops += static_cast<std::uint64_t>(traits(packet->opcode).carries_data());
    if (node_.medium_.observer != nullptr) node_.medium_.observer->sent(*this, *packet);
  }
  if (link_.loss > 0 && node_.random().chance(link_.loss)) {
    return node_.drop(*this, packet, DropReason::kLinkLoss);
  }
  const Time taken =
      credits_ && credits_->cuts_through ? node_.now() + link_.rate.time_for(kLocalRouteHeader) : free_at_;
  node_.schedule(taken + flight_, peer_->arrive_, std::bit_cast<std::uint64_t>(packet));
}

void Port::arrive(std::uint64_t packet) {
  if (!up()) return node_.drop(*this, std::bit_cast<Packet*>(packet), DropReason::kLinkDown);
  node_.receive(*this, std::bit_cast<Packet*>(packet));
}

void Port::arrive_pause(std::uint64_t priorities) {
  if (!up()) return;
  paused_ = static_cast<std::uint8_t>(priorities);
  kick();
}

void Port::set_pausing(unsigned priority, bool pause) {
  if (pausing(priority) == pause) return;
  pausing_ ^= 1U << priority;
  node_.counters_.pfc_pauses += static_cast<std::uint64_t>(pause);
  if (node_.medium_.observer != nullptr) node_.medium_.observer->paused(*this, priority, pause);
  kick();
}

void Port::begin_outage() {
  ++outages_;
  if (!credits_) paused_ = 0;
  kick();
  if (outages_ == 1) node_.link_changed(*this);
}

void Port::end_outage() {
  if (--outages_ > 0) return;
  // Frames sent during the outage were lost. A set that differs from `pausing_` forces a new one.
  if (!credits_) announced_ = static_cast<std::uint8_t>(~pausing_);
  kick();
  node_.link_changed(*this);
}

}  // namespace verbatim::fabric
