// The registers that a polling loop steps by a constant in each turn, as NCCL's loops do between their looks
// at an abort flag.
//
// They are followed through one turn. If they reach only sums, copies and comparisons, then all turns are
// alike until a comparison comes out differently. Those turns can be skipped, and added to the counters
// later.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "emu/gpu/sm/call_stack.hpp"

namespace verbatim::gpu {

class LoopCounters {
 public:
  static constexpr std::uint64_t kEndless = UINT64_MAX;

  LoopCounters(const Frame& frame, Lanes lanes) : frame_(&frame), lanes_(lanes) {}

  const Frame& frame() const { return *frame_; }
  Lanes lanes() const { return lanes_; }
  // 0 for a register that is no counter.
  std::uint64_t step_of(Slot slot) const { return step_in(at_start_, slot); }
  void add(Slot slot, std::uint64_t step);
  template <class Predicate>
  bool all_of(Predicate holds) const {
    return std::ranges::all_of(at_start_, holds, &Steps::value_type::first);
  }

  // Call before each instruction of the turn. False if it does something else with a counter.
  bool follow(const Frame& frame, const Instruction& instruction, Lanes lanes);
  // Once the turn is over: how many more are like it.
  std::uint64_t turns_alike() const { return current_ == at_start_ ? turns_alike_ : 0; }
  void skip(std::uint64_t turns) const;

 private:
  using Steps = std::vector<std::pair<Slot, std::uint64_t>>;  // sorted, and none is 0

  static std::uint64_t step_in(const Steps& steps, Slot slot);
  static void set(Steps& steps, Slot slot, std::uint64_t step);
  std::optional<std::uint64_t> step_of_result(const Instruction& instruction);
  void stay_clear(Slot counter, std::uint64_t mask, std::optional<Slot> limit);

  const Frame* frame_;
  Lanes lanes_;
  Steps at_start_;
  Steps current_;
  std::uint64_t turns_alike_ = kEndless;
};

}  // namespace verbatim::gpu
