#include "emu/nic/port/receive_buffer.hpp"

#include <algorithm>
#include <utility>

#include "emu/nic/nic.hpp"

namespace verbatim::nic {
namespace {

// A ConnectX-5 reports this size. It pauses at half, an estimate; a long link gets more headroom than the
// rest.
constexpr std::uint64_t kSize = 262'016;
constexpr std::uint64_t kPauseAbove = kSize / 2;
constexpr std::uint64_t kResumeBelow = kPauseAbove - 2 * fabric::kLargestPacket;

}  // namespace

void ReceiveBuffer::add(fabric::Packet* packet) {
  // A hostile schedule commits to memory late, where waiting loses nothing.
  if (const Time late = queue_.empty() ? nic_.stall(0.03) : Time{};
      late > Time{} && nic_.spec().lossless == 0xff)
    free_at_ = std::max(free_at_, nic_.now() + late);
  if (queue_.empty() && stalls_ == 0 && free_at_ <= nic_.now()) return pass_on(packet);
  hold(packet);
}

void ReceiveBuffer::hold(fabric::Packet* packet) {
  fabric::Port& port = nic_.port();
  bytes_ += packet->frame_bytes();
  if (!port.uses_credits()) {
    const std::uint8_t lossless = nic_.spec().lossless;
    std::uint64_t limit = lossless != 0 ? kPauseAbove : kSize;
    if ((lossless >> packet->route.priority & 1U) != 0)
      limit = std::max(kSize, kPauseAbove + port.link().headroom(nic_.spec().profile.pipeline));
    if (bytes_ > limit) {
      bytes_ -= packet->frame_bytes();
      return nic_.drop(port, packet, fabric::DropReason::kBufferFull);
    }
    if (bytes_ > kPauseAbove) port.set_pausing(lossless, true);
  }
  queue_.push(packet);
  drain_later();
}

void ReceiveBuffer::pass_on(fabric::Packet* packet) {
  free_at_ = nic_.now() + nic_.spec().profile.pcie.time_for(packet->payload_bytes);
  nic_.accept(nic_.port(), packet);
}

void ReceiveBuffer::end_stall() {
  --stalls_;
  drain_later();
}

void ReceiveBuffer::drain_later() {
  if (stalls_ == 0 && !queue_.empty() && !std::exchange(drain_scheduled_, true))
    nic_.schedule(std::max(free_at_, nic_.now()), drain_);
}

void ReceiveBuffer::drain(std::uint64_t /*unused*/) {
  drain_scheduled_ = false;
  if (stalls_ > 0) return;
  fabric::Packet* packet = queue_.pop();
  bytes_ -= packet->frame_bytes();
  if (bytes_ < kResumeBelow) nic_.port().set_pausing(nic_.spec().lossless, false);
  pass_on(packet);
  drain_later();
}

}  // namespace verbatim::nic
