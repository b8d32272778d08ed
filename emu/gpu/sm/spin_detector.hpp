// Proves that some lanes of a warp are spinning on memory that has not changed. The warp then parks those
// lanes: it stops running them until the memory changes. Parked lanes need no simulator events, so waiting
// costs no wall time, and a hang shows as soon as no event is left.
//
// The proof is called a probe. A probe starts at a backward branch, and saves each register before the
// register is overwritten. Suppose that lanes take the same branch again with the same registers and local
// memory, and have written no other memory and read no clock. Then their next iteration will be identical,
// for as long as the words that they loaded stay the same.
//
// A probe gives up after a number of backward branches, which doubles after each failure, as in Brent's
// algorithm for finding cycles. That also finds nested loops. Registers that only count iterations are
// allowed to differ: see loop_counters.hpp.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "emu/gpu/sm/call_stack.hpp"
#include "emu/gpu/sm/loop_counters.hpp"
#include "emu/gpu/sm/polls.hpp"

namespace verbatim::gpu {

class SpinDetector {
 public:
  explicit SpinDetector(const CallStack& stack) : stack_(stack) {}

  bool is_probing() const { return candidates_ != 0; }

  // The warp calls this before each instruction during a probe.
  void before_instruction(Frame& frame, const Instruction& instruction, LaneMask active);
  // Call this before overwriting a register that is not an output of the current instruction.
  void save_register(Frame& frame, Slot slot);
  // Call this before writing to local memory.
  void save_local_memory();
  void record_load(const LoadedWord& word);
  // Call this when lanes do something that other threads can see, or that may differ in the next iteration.
  void mark_not_spinning(LaneMask lanes) { candidates_ &= ~lanes; }
  // Lanes that have taken part in one warp collective can only be parked together.
  void record_collective(LaneMask members) {
    if ((members & candidates_) != 0) collective_members_ |= members;
  }

  // The warp calls this when the lanes `taken` branch backwards. `has_polled` says whether the warp has made
  // a strong load (a volatile, relaxed, acquiring or atomic one) since the previous backward branch. Returns
  // the lanes that are proved to be spinning.
  LaneMask on_backward_branch(ProgramCounter branch_pc, LaneMask taken, bool has_polled, Time now);

  // The results of the probe. They are valid after on_backward_branch() has returned some lanes.
  const std::vector<LoadedWord>& loaded_words() const { return loaded_words_; }
  const std::optional<LoopCounters>& loop_counters() const { return loop_counters_; }
  Time probe_start_time() const { return probe_start_time_; }

 private:
  // The values that a register had when the probe started.
  struct SavedRegister {
    const Frame* frame;
    Slot slot;
    LaneValues values;

    std::uint64_t change_in(unsigned lane) const { return frame->registers[slot][lane] - values[lane]; }
  };

  void abandon_probe() { candidates_ = 0; }
  void start_probe(ProgramCounter branch_pc, LaneMask lanes, Time now);
  void restart_probe_with_counters(LaneMask lanes, Time now);
  LaneMask find_unchanged_lanes(LaneMask lanes) const;
  LaneMask find_spinning_lanes(LaneMask taken);

  const CallStack& stack_;
  std::uint32_t branch_count_ = 0;  // Backward branches since the last probe started or gave up.
  std::uint32_t probe_length_ = 1;  // The number of backward branches after which a probe gives up.

  // The current probe.
  std::uint32_t probe_id_ = 0;
  ProgramCounter probe_pc_ = 0;  // The branch at which the probe started.
  Time probe_start_time_{};
  LaneMask candidates_ = 0;  // The lanes that may still be spinning.
  LaneMask collective_members_ = 0;
  bool has_polled_in_probe_ = false;       // The warp made a strong load in this probe, or just before it.
  bool has_returned_to_probe_pc_ = false;  // This probe has seen a whole iteration of the loop.
  std::optional<LoopCounters> loop_counters_;
  std::vector<SavedRegister> saved_registers_;
  std::vector<std::byte> saved_local_memory_;  // Empty until the first write to local memory.
  std::vector<LoadedWord> loaded_words_;
};

}  // namespace verbatim::gpu
