#include "emu/gpu/sm/spin_detector.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace verbatim::gpu {
namespace {

// A probe tests whether lanes come back to a backward branch with nothing changed. If so they are parked:
// they stop running until a word that they loaded changes. See spin_detector.hpp. These limits on a probe are
// arbitrary, and bound its time and memory. A loop that exceeds one is never parked, and simply keeps
// running.
constexpr std::uint32_t kMaxProbeLength = 1024;  // In backward branches.
constexpr std::size_t kMaxLoadedWords = 4096;
constexpr std::size_t kMaxSavedRegisters = 512;
constexpr std::size_t kMaxSavedLocalBytes = 256 << 10;

// Here a loop polls if it makes a strong load, such as a volatile one. Any other loop is nearly always doing
// useful work, so it is probed only this rarely.
constexpr std::uint32_t kBranchesBetweenProbesWithoutPolling = 256;

}  // namespace

void SpinDetector::before_instruction(Frame& frame, const Instruction& instruction, LaneMask active) {
  if (loop_counters_ && !loop_counters_->track_instruction(frame, instruction, active))
    loop_counters_.reset();
  for (const Slot slot : instruction.outputs) save_register(frame, slot);
}

void SpinDetector::save_register(Frame& frame, Slot slot) {
  if (!is_probing() || slot == kNoRegister) return;
  frame.saved_by_probe.resize(frame.registers.size());
  if (frame.saved_by_probe[slot] == probe_id_) return;
  frame.saved_by_probe[slot] = probe_id_;
  if (saved_registers_.size() == kMaxSavedRegisters) {
    abandon_probe();
    return;
  }
  saved_registers_.push_back({.frame = &frame, .slot = slot, .values = frame.registers[slot]});
}

void SpinDetector::save_local_memory() {
  if (!is_probing() || !saved_local_memory_.empty()) return;
  const std::span<const std::byte> local_memory = stack_.local_memory_of_all_lanes();
  if (local_memory.size() > kMaxSavedLocalBytes) {
    abandon_probe();
    return;
  }
  saved_local_memory_.assign(local_memory.begin(), local_memory.end());
}

void SpinDetector::record_load(const LoadedWord& word) {
  if ((word.lanes & candidates_) == 0) return;
  if (!loaded_words_.empty()) {
    LoadedWord& previous = loaded_words_.back();
    if (previous.address == word.address && previous.size == word.size && previous.value == word.value) {
      previous.lanes |= word.lanes;
      return;
    }
  }
  if (loaded_words_.size() == kMaxLoadedWords) {
    abandon_probe();
    return;
  }
  loaded_words_.push_back(word);
}

void SpinDetector::start_probe(ProgramCounter branch_pc, LaneMask lanes, Time now) {
  ++probe_id_;
  probe_pc_ = branch_pc;
  probe_start_time_ = now;
  candidates_ = lanes;
  collective_members_ = 0;
  branch_count_ = 0;
  loop_counters_.reset();
  saved_registers_.clear();
  saved_local_memory_.clear();
  loaded_words_.clear();
}

// Guesses that every register that changed in the last iteration is a counter. The next iteration proves or
// disproves the guess.
void SpinDetector::restart_probe_with_counters(LaneMask lanes, Time now) {
  LoopCounters counters(stack_.frame_at(probe_pc_), lanes);
  for (const SavedRegister& saved : saved_registers_) {
    if (saved.frame == &counters.frame())
      counters.add_counter(saved.slot, saved.change_in(first_lane_of(lanes)));
  }
  start_probe(probe_pc_, lanes, now);
  loop_counters_ = std::move(counters);
}

// Returns the lanes whose registers and local memory are as at the start of the probe, except that each loop
// counter has advanced by its step.
LaneMask SpinDetector::find_unchanged_lanes(LaneMask lanes) const {
  for (const SavedRegister& saved : saved_registers_) {
    const bool may_be_counter = loop_counters_ && saved.frame == &loop_counters_->frame();
    const std::uint64_t expected_change = may_be_counter ? loop_counters_->step_of(saved.slot) : 0;
    lanes = filter_lanes(lanes, [&](unsigned lane) { return saved.change_in(lane) == expected_change; });
  }
  if (!saved_local_memory_.empty()) {
    const std::size_t bytes_per_lane = saved_local_memory_.size() / kWarpSize;
    lanes = filter_lanes(lanes, [&](unsigned lane) {
      const std::byte* saved = &saved_local_memory_[lane * bytes_per_lane];
      return std::memcmp(stack_.local_memory(lane).data(), saved, bytes_per_lane) == 0;
    });
  }
  // Lanes that have met in a warp collective wait for each other, so either all of them are parked or none.
  const bool are_all_members_unchanged = (collective_members_ & ~lanes) == 0;
  return are_all_members_unchanged ? lanes : lanes & ~collective_members_;
}

LaneMask SpinDetector::find_spinning_lanes(LaneMask taken) {
  const LaneMask lanes = taken & candidates_;
  if (loop_counters_) {
    const auto was_written = [&](const LoopCounters::Counter& counter) {
      return loop_counters_->frame().saved_by_probe.at(counter.slot) == probe_id_;
    };
    const bool are_counters_proved = loop_counters_->skippable_iterations() > 0 &&
                                     std::ranges::all_of(loop_counters_->counters(), was_written) &&
                                     find_unchanged_lanes(lanes) == loop_counters_->lanes();
    if (are_counters_proved) return loop_counters_->lanes();
    loop_counters_.reset();
  }
  return find_unchanged_lanes(lanes);
}

LaneMask SpinDetector::on_backward_branch(ProgramCounter branch_pc, LaneMask taken, bool has_polled,
                                          Time now) {
  ++branch_count_;
  if (has_polled) has_polled_in_probe_ = true;
  if (is_probing()) {
    if (branch_pc == probe_pc_) {
      if (const LaneMask spinning = find_spinning_lanes(taken); spinning != 0) {
        candidates_ = 0;
        probe_length_ = 1;
        return spinning;
      }
      // The lanes have changed, but perhaps only by counting iterations. That is tried once in each probe,
      // and only after an earlier probe has failed, which is when probe_length_ exceeds 1.
      const bool is_first_return = !std::exchange(has_returned_to_probe_pc_, true);
      const LaneMask looping = taken & candidates_;
      if (is_first_return && has_polled_in_probe_ && probe_length_ > 1 && looping != 0)
        restart_probe_with_counters(looping, now);
    }
    if (branch_count_ < probe_length_) return 0;
    probe_length_ = has_polled_in_probe_ ? std::min(2 * probe_length_, kMaxProbeLength) : 1;
    abandon_probe();
    branch_count_ = 0;
  }
  if (has_polled || branch_count_ >= kBranchesBetweenProbesWithoutPolling) {
    start_probe(branch_pc, taken, now);
    has_polled_in_probe_ = has_polled;
    has_returned_to_probe_pc_ = false;
  }
  return 0;
}

}  // namespace verbatim::gpu
