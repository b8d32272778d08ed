// Lets a warp park a polling loop, which means to stop running it until memory changes (see
// spin_detector.hpp), even if the loop counts its iterations. NCCL's loops, for example, count so that they
// can check an abort flag now and then.
//
// A counter is a register that changes by a constant step in each iteration. LoopCounters tracks the counters
// through one iteration. If they are used only in simple operations (see CounterUse), then all iterations do
// the same until a comparison has a different result. The warp can skip those iterations, and add their steps
// to the counters afterwards.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "emu/gpu/sm/call_stack.hpp"

namespace verbatim::gpu {

class LoopCounters {
 public:
  static constexpr std::uint64_t kUnlimitedIterations = UINT64_MAX;

  struct Counter {
    Slot slot;
    std::uint64_t step;  // The change in each iteration, modulo 2^64.

    bool operator==(const Counter&) const = default;
  };
  // Sorted by slot. No step is 0.
  using CounterList = std::vector<Counter>;

  // `lanes` run the loop, and the counters are registers of `frame`.
  LoopCounters(const Frame& frame, LaneMask lanes) : frame_(&frame), lanes_(lanes) {}

  const Frame& frame() const { return *frame_; }
  LaneMask lanes() const { return lanes_; }
  const CounterList& counters() const { return counters_; }
  // Returns 0 for a register that is not a counter.
  std::uint64_t step_of(Slot slot) const { return find_step(counters_, slot); }

  // Call this for each counter before the iteration.
  void add_counter(Slot slot, std::uint64_t step);
  // Call this before each instruction of the iteration. Returns false if the instruction uses a counter in a
  // way that prevents skipping.
  bool track_instruction(const Frame& frame, const Instruction& instruction, LaneMask active);
  // After the iteration, returns how many of the following iterations would do the same.
  std::uint64_t skippable_iterations() const { return tracked_ == counters_ ? max_skippable_iterations_ : 0; }
  // Adds the steps of that many iterations to the counters' registers.
  void skip(std::uint64_t iterations) const;

 private:
  static std::uint64_t find_step(const CounterList& list, Slot slot);
  static void set_step(CounterList& list, Slot slot, std::uint64_t step);
  std::optional<std::uint64_t> constant_value(Slot slot) const;
  std::optional<std::uint64_t> step_of_result(const Instruction& instruction);
  void limit_skipping(Slot counter, std::uint64_t mask, std::optional<Slot> compared_with);

  const Frame* frame_;
  LaneMask lanes_;
  CounterList counters_;  // The counters at the start of an iteration.
  CounterList tracked_;   // The registers that depend on a counter at the current instruction.
  std::uint64_t max_skippable_iterations_ = kUnlimitedIterations;
};

}  // namespace verbatim::gpu
