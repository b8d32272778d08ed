#include "emu/gpu/sm/loop_counters.hpp"

#include <algorithm>

namespace verbatim::gpu {
namespace {

// The low bits of `value`, with their sign extended.
std::uint64_t extended(std::uint64_t value, std::uint64_t mask) {
  const std::uint64_t sign = mask / 2 + 1;
  return ((value & mask) ^ sign) - sign;
}

}  // namespace

std::uint64_t LoopCounters::step_in(const Steps& steps, Slot slot) {
  const auto found = std::ranges::find(steps, slot, &Steps::value_type::first);
  return found != steps.end() ? found->second : 0;
}

void LoopCounters::set(Steps& steps, Slot slot, std::uint64_t step) {
  std::erase_if(steps, [&](const auto& entry) { return entry.first == slot; });
  if (step != 0 && slot != Instruction::kDiscard)
    steps.emplace(std::ranges::lower_bound(steps, slot, {}, &Steps::value_type::first), slot, step);
}

void LoopCounters::add(Slot slot, std::uint64_t step) {
  set(at_start_, slot, step);
  current_ = at_start_;
}

// The counter's bits under `mask` must not reach the limit, nor wrap as a signed or an unsigned number.
void LoopCounters::stay_clear(Slot counter, std::uint64_t mask, std::optional<Slot> limit) {
  const std::uint64_t step = extended(step_in(current_, counter), mask);
  const bool falls = static_cast<std::int64_t>(step) < 0;
  if (step == 0) return;
  for_each_lane(lanes_, [&](unsigned lane) {
    const std::uint64_t value = frame_->row(counter)[lane];
    for (const std::uint64_t edge : {std::uint64_t{0}, mask / 2 + 1, limit ? frame_->row(*limit)[lane] : 0}) {
      const std::uint64_t distance = (falls ? value - edge : edge - value) & mask;
      turns_alike_ = std::min(turns_alike_, distance == 0 ? 0 : (distance - 1) / (falls ? -step : step));
    }
  });
}

std::optional<std::uint64_t> LoopCounters::step_of_result(const Instruction& instruction) {
  const auto step = [&](std::size_t operand) { return step_in(current_, instruction.in.at(operand)); };
  // Of an operand that is the same in all the lanes, and in all turns.
  const auto constant = [&](std::size_t operand) {
    const Row& values = frame_->row(instruction.in.at(operand));
    std::optional<std::uint64_t> value = values[first_of(lanes_)];
    for_each_lane(lanes_, [&](unsigned lane) {
      if (values[lane] != value || step(operand) != 0) value.reset();
    });
    return value;
  };
  switch (instruction.counting) {
    case Counting::kAdds: return step(0) + step(1);
    case Counting::kSubtracts: return step(0) - step(1);
    case Counting::kCopies: return step(0);
    case Counting::kSelects: {
      const std::optional<std::uint64_t> takes_first = constant(2);
      return takes_first ? std::optional(step(*takes_first != 0 ? 0 : 1)) : std::nullopt;
    }
    case Counting::kMasks: {
      const std::uint64_t mask = constant(1).value_or(0);
      if (mask == 0 || (mask & (mask + 1)) != 0) return std::nullopt;
      stay_clear(instruction.in[0], mask, std::nullopt);
      return extended(step(0), mask);
    }
    case Counting::kCompares: {
      if (step(0) != 0 && step(1) != 0) return std::nullopt;
      const std::size_t counter = step(0) != 0 ? 0 : 1;
      stay_clear(instruction.in.at(counter), UINT64_MAX >> (64 - 8 * instruction.size),
                 instruction.in.at(1 - counter));
      return 0;
    }
    default: return std::nullopt;
  }
}

bool LoopCounters::follow(const Frame& frame, const Instruction& instruction, Lanes lanes) {
  // A counter could reach another frame only through a store.
  if (&frame != frame_ || (lanes & lanes_) == 0) return true;
  const auto counts = [&](Slot slot) { return step_in(current_, slot) != 0; };
  const bool reads = counts(instruction.base) || std::ranges::any_of(instruction.in, counts);
  if (!reads && std::ranges::none_of(instruction.out, counts)) return true;
  const std::optional<std::uint64_t> step = reads ? step_of_result(instruction) : 0;
  if (!step || (lanes & lanes_) != lanes_) return false;
  for (const Slot slot : instruction.out) set(current_, slot, *step);
  return true;
}

void LoopCounters::skip(std::uint64_t turns) const {
  for (const auto& counter : at_start_)
    for_each_lane(lanes_, [&](unsigned lane) { frame_->row(counter.first)[lane] += turns * counter.second; });
}

}  // namespace verbatim::gpu
