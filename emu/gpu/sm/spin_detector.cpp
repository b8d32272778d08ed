#include "emu/gpu/sm/spin_detector.hpp"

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

void SpinDetector::note(Frame& frame, const Instruction& instruction, Lanes lanes) {
  if (counters_ && !counters_->follow(frame, instruction, lanes)) counters_.reset();
  for (const Slot slot : instruction.out) save(frame, slot);
}

void SpinDetector::save(Frame& frame, Slot slot) {
  if (!probing() || slot == Instruction::kDiscard) return;
  frame.saved_in.resize(frame.registers.size());
  if (std::exchange(frame.saved_in[slot], probes_) == probes_) return;
  if (saved_.size() == kMostRegisters) return disturb(lanes_);
  saved_.push_back({&frame, slot, frame.registers[slot]});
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

// But for the steps of the counters.
Lanes SpinDetector::unchanged(Lanes lanes) const {
  for (const Saved& saved : saved_) {
    const std::uint64_t step =
        counters_ && saved.frame == &counters_->frame() ? counters_->step_of(saved.slot) : 0;
    for_each_lane(lanes, [&](unsigned lane) { lanes &= saved.change(lane) == step ? ~0U : ~(1U << lane); });
  }
  const std::size_t frame = saved_local_.size() / kWarpSize;
  for_each_lane(frame > 0 ? lanes : 0, [&](unsigned lane) {
    if (std::memcmp(stack_.local(lane).data(), &saved_local_[lane * frame], frame) != 0)
      lanes &= ~(1U << lane);
  });
  return (joined_ & ~lanes) == 0 ? lanes : lanes & ~joined_;
}

void SpinDetector::start(Position branch, Lanes lanes, Time now) {
  lanes_ = lanes;
  anchor_ = branch;
  started_ = now;
  joined_ = turns_ = 0;
  ++probes_;
  counters_.reset();
  saved_.clear();
  saved_local_.clear();
  readings_.clear();
}

// Takes the registers that the last turn has changed for counters, to be proved by the next.
void SpinDetector::start_counting(Lanes lanes, Time now) {
  LoopCounters counters(stack_.frame_at(anchor_), lanes);
  for (const Saved& saved : saved_) {
    if (saved.frame == &counters.frame()) counters.add(saved.slot, saved.change(first_of(lanes)));
  }
  start(anchor_, lanes, now);
  counters_ = std::move(counters);
}

Lanes SpinDetector::spinning(Lanes taken) {
  if (counters_) {
    const Lanes lanes = counters_->lanes();
    const auto was_saved = [&](Slot slot) { return counters_->frame().saved_in.at(slot) == probes_; };
    if (counters_->turns_alike() > 0 && counters_->all_of(was_saved) && unchanged(taken & lanes_) == lanes)
      return lanes;
    counters_.reset();
  }
  return unchanged(taken & lanes_);
}

Lanes SpinDetector::turn(Position branch, Lanes taken, bool polled, Time now) {
  ++turns_;
  polled_ = polled_ || polled;
  if (probing()) {
    if (const Lanes lanes = branch == anchor_ ? spinning(taken) : 0; lanes != 0) {
      lanes_ = 0;
      window_ = 1;
      return lanes;
    }
    if (branch == anchor_ && std::exchange(first_return_, false) && polled_ && window_ > 1 &&
        (taken & lanes_) != 0)
      start_counting(taken & lanes_, now);
    if (turns_ < window_) return 0;
    window_ = polled_ ? std::min(2 * window_, kWidestWindow) : 1;
    lanes_ = turns_ = 0;
  }
  if (!polled && turns_ < kQuietTurns) return 0;
  start(branch, taken, now);
  polled_ = polled;
  first_return_ = true;
  return 0;
}

}  // namespace verbatim::gpu
