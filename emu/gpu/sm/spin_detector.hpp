// Proves that lanes spin on unchanged memory, so that they can be parked until it changes.
//
// A probe starts at a backward branch. If lanes take that branch again with the same registers and local
// memory, having changed nothing and read no clock, then their next turn is the same for as long as what they
// read holds. The probe's window of branches doubles, as in Brent's cycle search, which finds nested loops
// too. Registers that only count the turns may differ: see loop_counters.hpp.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "emu/gpu/observer.hpp"
#include "emu/gpu/sm/call_stack.hpp"
#include "emu/gpu/sm/loop_counters.hpp"

namespace verbatim::gpu {

class SpinDetector {
 public:
  explicit SpinDetector(const CallStack& stack) : stack_(stack) {}

  bool probing() const { return lanes_ != 0; }

  // The warp calls this before each instruction while a probe lasts.
  void note(Frame& frame, const Instruction& instruction, Lanes lanes);
  // And these before it overwrites a register in another way, or local memory.
  void save(Frame& frame, Slot slot);
  void save_local();
  void read(const Reading& reading);
  // The lanes did something that may differ next time, or that others can see.
  void disturb(Lanes lanes) { lanes_ &= ~lanes; }
  // The lanes took part in one warp-wide operation, so they can only be parked together.
  void join(Lanes lanes) { joined_ |= (lanes & lanes_) != 0 ? lanes : 0; }

  // Call at each backward branch; `polled` if a strong load came since the last. Returns the lanes that spin.
  Lanes turn(Position branch, Lanes taken, bool polled, Time now);
  // What the probe found. Valid after `turn` has returned lanes.
  const std::vector<Reading>& readings() const { return readings_; }
  const std::optional<LoopCounters>& counters() const { return counters_; }
  Time started() const { return started_; }

 private:
  struct Saved {
    const Frame* frame;
    Slot slot;
    Row values;

    std::uint64_t change(unsigned lane) const { return frame->registers[slot][lane] - values[lane]; }
  };

  void start(Position branch, Lanes lanes, Time now);
  Lanes unchanged(Lanes lanes) const;
  Lanes spinning(Lanes taken);
  void start_counting(Lanes lanes, Time now);

  const CallStack& stack_;
  Lanes lanes_ = 0;
  Lanes joined_ = 0;
  Position anchor_ = 0;
  std::uint32_t turns_ = 0;
  std::uint32_t window_ = 1;
  bool polled_ = false;
  std::uint32_t probes_ = 0;
  Time started_{};
  bool first_return_ = false;  // to the anchor is still to come
  std::optional<LoopCounters> counters_;
  std::vector<Saved> saved_;
  std::vector<std::byte> saved_local_;
  std::vector<Reading> readings_;
};

}  // namespace verbatim::gpu
