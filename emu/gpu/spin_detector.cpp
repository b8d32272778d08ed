#include "emu/gpu/spin_detector.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace verbatim::gpu {
namespace {

// A loop beyond these bounds is simply run.
constexpr std::uint32_t kWidestWindow = 1024;
constexpr std::size_t kMostReadings = 4096;
constexpr std::size_t kMostRegisters = 512;
constexpr std::size_t kMostLocalBytes = 256 << 10;
// A loop without a strong load is nearly always plain work, so it is probed only now and then.
constexpr std::uint32_t kQuietTurns = 256;

}  // namespace

void SpinDetector::save(Frame& frame, Slot slot) {
  if (!probing() || slot == Instruction::kDiscard) return;
  frame.saved_in.resize(frame.registers.size());
  if (std::exchange(frame.saved_in[slot], probes_) == probes_) return;
  if (registers_.size() == kMostRegisters) return disturb(lanes_);
  registers_.push_back(&frame.registers[slot]);
  saved_rows_.push_back(frame.registers[slot]);
}

void SpinDetector::save_local() {
  if (!probing() || !saved_local_.empty()) return;
  if (stack_.local().size() > kMostLocalBytes) return disturb(lanes_);
  saved_local_.assign(stack_.local().begin(), stack_.local().end());
}

void SpinDetector::read(const Reading& reading) {
  if ((reading.lanes & lanes_) == 0) return;
  if (!readings_.empty() && readings_.back().address == reading.address &&
      readings_.back().size == reading.size && readings_.back().value == reading.value) {
    readings_.back().lanes |= reading.lanes;
  } else if (readings_.size() == kMostReadings) {
    disturb(lanes_);
  } else {
    readings_.push_back(reading);
  }
}

Lanes SpinDetector::unchanged(Lanes lanes) const {
  for (std::size_t at = 0; at < registers_.size(); ++at) {
    const Row& now = *registers_[at];
    for_each_lane(lanes,
                  [&](unsigned lane) { lanes &= now[lane] == saved_rows_[at][lane] ? ~0U : ~(1U << lane); });
  }
  const std::size_t frame = saved_local_.size() / kWarpSize;
  for_each_lane(frame > 0 ? lanes : 0, [&](unsigned lane) {
    if (std::memcmp(stack_.local(lane).data(), &saved_local_[lane * frame], frame) != 0)
      lanes &= ~(1U << lane);
  });
  return (joined_ & ~lanes) == 0 ? lanes : lanes & ~joined_;
}

Lanes SpinDetector::turn(Position branch, Lanes taken, bool polled) {
  ++turns_;
  polled_ = polled_ || polled;
  if (probing()) {
    if (const Lanes spinning = branch == anchor_ ? unchanged(taken & lanes_) : 0; spinning != 0) {
      lanes_ = 0;
      window_ = 1;
      return spinning;
    }
    if (turns_ < window_) return 0;
    window_ = polled_ ? std::min(2 * window_, kWidestWindow) : 1;
    lanes_ = turns_ = 0;
  }
  if (!polled && turns_ < kQuietTurns) return 0;
  lanes_ = taken;
  anchor_ = branch;
  joined_ = turns_ = 0;
  polled_ = polled;
  ++probes_;
  registers_.clear();
  saved_rows_.clear();
  saved_local_.clear();
  readings_.clear();
  return 0;
}

}  // namespace verbatim::gpu
