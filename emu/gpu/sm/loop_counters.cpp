#include "emu/gpu/sm/loop_counters.hpp"

#include <algorithm>

namespace verbatim::gpu {
namespace {

// A counter is a register that changes by a constant step in each iteration of a polling loop. A warp skips
// the iterations that would all do the same: see loop_counters.hpp. In this file, a mask is always a run of
// low bits, which gives the width of a number.
std::uint64_t sign_bit_of(std::uint64_t mask) { return mask / 2 + 1; }

std::uint64_t sign_extend_masked(std::uint64_t value, std::uint64_t mask) {
  return ((value & mask) ^ sign_bit_of(mask)) - sign_bit_of(mask);
}

}  // namespace

std::uint64_t LoopCounters::find_step(const CounterList& list, Slot slot) {
  const auto found = std::ranges::find(list, slot, &Counter::slot);
  return found != list.end() ? found->step : 0;
}

void LoopCounters::set_step(CounterList& list, Slot slot, std::uint64_t step) {
  std::erase_if(list, [&](const Counter& counter) { return counter.slot == slot; });
  if (step == 0 || slot == kNoRegister) return;
  list.insert(std::ranges::lower_bound(list, slot, {}, &Counter::slot), {.slot = slot, .step = step});
}

void LoopCounters::add_counter(Slot slot, std::uint64_t step) {
  set_step(counters_, slot, step);
  tracked_ = counters_;
}

// Lowers the number of iterations that may be skipped, so that the skipping ends before the masked bits of
// the counter reach the value in `compared_with`, or wrap around as a signed or an unsigned number.
void LoopCounters::limit_skipping(Slot counter, std::uint64_t mask, std::optional<Slot> compared_with) {
  const std::uint64_t step = sign_extend_masked(find_step(tracked_, counter), mask);
  if (step == 0) return;
  const bool counts_down = static_cast<std::int64_t>(step) < 0;
  const std::uint64_t step_size = counts_down ? -step : step;
  for_each_lane(lanes_, [&](unsigned lane) {
    const std::uint64_t value = frame_->values(counter)[lane];
    const auto stop_before = [&](std::uint64_t boundary) {
      const std::uint64_t distance = (counts_down ? value - boundary : boundary - value) & mask;
      const std::uint64_t iterations = distance == 0 ? 0 : (distance - 1) / step_size;
      max_skippable_iterations_ = std::min(max_skippable_iterations_, iterations);
    };
    stop_before(0);
    stop_before(sign_bit_of(mask));
    if (compared_with) stop_before(frame_->values(*compared_with)[lane]);
  });
}

// Returns the operand's value if that is the same in all the lanes and in all iterations.
std::optional<std::uint64_t> LoopCounters::constant_value(Slot slot) const {
  if (find_step(tracked_, slot) != 0) return std::nullopt;
  const LaneValues& values = frame_->values(slot);
  const std::uint64_t first_value = values[first_lane_of(lanes_)];
  if (filter_lanes(lanes_, [&](unsigned lane) { return values[lane] != first_value; }) != 0)
    return std::nullopt;
  return first_value;
}

// Returns how much the instruction's result changes in each iteration, or nothing if that is not a constant.
std::optional<std::uint64_t> LoopCounters::step_of_result(const Instruction& instruction) {
  const Instruction::Slots& inputs = instruction.inputs;
  const std::uint64_t first_step = find_step(tracked_, inputs[0]);
  const std::uint64_t second_step = find_step(tracked_, inputs[1]);
  switch (instruction.counter_use) {
    case CounterUse::kAdd: return first_step + second_step;
    case CounterUse::kSubtract: return first_step - second_step;
    case CounterUse::kCopy: return first_step;
    case CounterUse::kSelect: {
      const std::optional<std::uint64_t> predicate = constant_value(inputs[2]);
      if (!predicate) return std::nullopt;
      return *predicate != 0 ? first_step : second_step;
    }
    case CounterUse::kMask: {
      const std::uint64_t mask = constant_value(inputs[1]).value_or(0);
      const bool is_run_of_low_bits = mask != 0 && (mask & (mask + 1)) == 0;
      if (!is_run_of_low_bits) return std::nullopt;
      limit_skipping(inputs[0], mask, /*compared_with=*/std::nullopt);
      return sign_extend_masked(first_step, mask);
    }
    case CounterUse::kCompare: {
      if (first_step != 0 && second_step != 0) return std::nullopt;
      const Slot counter = first_step != 0 ? inputs[0] : inputs[1];
      const Slot bound = first_step != 0 ? inputs[1] : inputs[0];
      const std::uint64_t type_mask = UINT64_MAX >> (64 - 8 * instruction.element_bytes);
      limit_skipping(counter, type_mask, bound);
      return 0;  // The predicate does not change during the skipped iterations.
    }
    default: return std::nullopt;
  }
}

bool LoopCounters::track_instruction(const Frame& frame, const Instruction& instruction, LaneMask active) {
  // Other frames need no tracking. A counter can reach one only through a store, which ends the tracking.
  if (&frame != frame_ || (active & lanes_) == 0) return true;
  const auto is_tracked = [&](Slot slot) { return find_step(tracked_, slot) != 0; };
  const bool reads_counter =
      is_tracked(instruction.address_base) || std::ranges::any_of(instruction.inputs, is_tracked);
  if (!reads_counter && std::ranges::none_of(instruction.outputs, is_tracked)) return true;
  const std::optional<std::uint64_t> step = reads_counter ? step_of_result(instruction) : 0;
  const bool are_all_lanes_active = (active & lanes_) == lanes_;
  if (!step || !are_all_lanes_active) return false;
  for (const Slot slot : instruction.outputs) set_step(tracked_, slot, *step);
  return true;
}

void LoopCounters::skip(std::uint64_t iterations) const {
  for (const Counter& counter : counters_) {
    LaneValues& values = frame_->values(counter.slot);
    for_each_lane(lanes_, [&](unsigned lane) { values[lane] += iterations * counter.step; });
  }
}

}  // namespace verbatim::gpu
