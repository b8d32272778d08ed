#include "emu/nic/port/receive_buffer.hpp"

#include <algorithm>
#include <utility>

#include "emu/nic/nic.hpp"

namespace verbatim::nic {
namespace {

constexpr std::uint64_t kBufferBytes = 262'016;          // as a ConnectX-5 reports
constexpr std::uint64_t kPauseAbove = kBufferBytes / 2;  // an estimate
// The gap between the two thresholds keeps a pause from ending at the very next departure. Its size, two
// packets, is arbitrary.
constexpr std::uint64_t kResumeBelow = kPauseAbove - 2 * fabric::kMaxPacketBytes;

}  // namespace

void ReceiveBuffer::add(fabric::Packet* packet) {
  if (queue_.empty()) {
    // The hostile schedule (a mode that adds random but legal delays) makes a chosen share of the packets
    // wait. It does so only if all priorities are lossless, so that waiting cannot lose a packet.
    const Time delay = nic_.hostile_delay(/*probability=*/0.03);
    if (delay > Time{} && nic_.spec().lossless_priorities == fabric::kAllPriorities)
      pcie_free_at_ = std::max(pcie_free_at_, nic_.now() + delay);
    if (stalls_ == 0 && pcie_free_at_ <= nic_.now()) return process(packet);
  }
  enqueue(packet);
}

// Lossless priorities may use the headroom above the pause threshold, which a long link enlarges. Lossy ones
// may not.
std::uint64_t ReceiveBuffer::capacity_for(unsigned priority) const {
  const NicSpec& spec = nic_.spec();
  if (fabric::has_priority(spec.lossless_priorities, priority))
    return std::max(kBufferBytes, kPauseAbove + nic_.port().link().headroom(spec.profile.pipeline));
  return spec.lossless_priorities != 0 ? kPauseAbove : kBufferBytes;
}

void ReceiveBuffer::enqueue(fabric::Packet* packet) {
  fabric::Port& port = nic_.port();
  if (!port.uses_credits() && bytes_ + packet->frame_bytes() > capacity_for(packet->route.priority))
    return nic_.drop(port, packet, fabric::DropReason::kBufferFull);
  bytes_ += packet->frame_bytes();
  if (bytes_ > kPauseAbove) port.flow_control().set_pausing(nic_.spec().lossless_priorities, /*pause=*/true);
  queue_.push(packet);
  schedule_next();
}

void ReceiveBuffer::process(fabric::Packet* packet) {
  pcie_free_at_ = nic_.now() + nic_.spec().profile.pcie.time_for(packet->payload_bytes);
  nic_.accept(nic_.port(), packet);
}

void ReceiveBuffer::end_stall() {
  --stalls_;
  schedule_next();
}

void ReceiveBuffer::schedule_next() {
  if (stalls_ == 0 && !queue_.empty() && !std::exchange(is_next_scheduled_, true))
    nic_.schedule(std::max(pcie_free_at_, nic_.now()), process_next_);
}

void ReceiveBuffer::process_next(std::uint64_t /*unused*/) {
  is_next_scheduled_ = false;
  if (stalls_ > 0) return;
  fabric::Packet* packet = queue_.pop();
  bytes_ -= packet->frame_bytes();
  if (bytes_ < kResumeBelow)
    nic_.port().flow_control().set_pausing(nic_.spec().lossless_priorities, /*pause=*/false);
  process(packet);
  schedule_next();
}

}  // namespace verbatim::nic
