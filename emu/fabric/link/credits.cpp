#include "emu/fabric/link/credits.hpp"

#include <utility>

namespace verbatim::fabric {
namespace {

// InfiniBand's flow control packet, which carries credits back, has 6 bytes.
constexpr std::uint32_t kFlowControlPacketBytes = 6 + kDelimiterBytes;

std::uint32_t credits_for(const Packet& packet) {
  return (packet.frame_bytes() + kCreditBytes - 1) / kCreditBytes;
}

}  // namespace

CreditFlowControl::CreditFlowControl(Port& port, std::uint32_t credits_per_lane) : port_(port) {
  credits_.fill(credits_per_lane);
}

bool CreditFlowControl::try_send(Packet* packet, Time last_bit_at) {
  const unsigned lane = packet->route.priority;
  const std::uint32_t needed = credits_for(*packet);
  if (credits_[lane] < needed) {
    held_[lane] = packet;
    port_.set_blocked_priorities(port_.blocked_priorities() | priority_bit(lane));
    return false;
  }
  credits_[lane] -= needed;
  // The packet frees its place in this node's buffer, and takes one in the peer's.
  port_.node().return_credits(*packet, last_bit_at);
  packet->credit_owner = this;
  return true;
}

Packet* CreditFlowControl::take_held_packet(unsigned lane) { return std::exchange(held_[lane], nullptr); }

// The event has one integer argument, so it packs the number of credits and the lane. Credits come back even
// over a link that is down, or for a packet that was lost, because the two ends of a real link bring their
// counters into step again.
void CreditFlowControl::schedule_return(Node& receiver, const Packet& packet, Time time) {
  const LinkSpec& link = port_.link();
  const Time arrival = time + link.rate.time_for(kFlowControlPacketBytes) + link.delay;
  receiver.schedule_on(port_.node().scheduler(), arrival, receive_credits_,
                       credits_for(packet) * kPriorities + packet.route.priority);
}

void CreditFlowControl::receive_credits(std::uint64_t count_and_lane) {
  const auto lane = static_cast<unsigned>(count_and_lane % kPriorities);
  credits_[lane] += static_cast<std::uint32_t>(count_and_lane / kPriorities);
  if (held_[lane] == nullptr || credits_[lane] < credits_for(*held_[lane])) return;
  port_.set_blocked_priorities(port_.blocked_priorities() & ~priority_bit(lane));
  port_.offer(lane);
}

}  // namespace verbatim::fabric
