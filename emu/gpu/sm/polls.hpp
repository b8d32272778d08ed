// Works out what a polling loop waits for, from the words that it has loaded and the code after each load.
// Hang reports and the checker use the results. None of this affects execution.
#pragma once

#include <array>
#include <vector>

#include "emu/gpu/isa/instruction.hpp"
#include "emu/gpu/stuck_threads.hpp"

namespace verbatim::gpu {

struct Frame;

// Up to 8 bytes of memory, as some lanes of a warp loaded them.
struct LoadedWord {
  Address address;
  std::uint64_t value;
  std::uint32_t size;
  LaneMask lanes;
  const Instruction* instruction;
};

// Remembers a warp's last few strong loads, which are the volatile, relaxed, acquiring and atomic ones. A
// hang report uses them for a loop that SpinDetector could not prove to be only waiting, such as one that
// reads a clock.
class RecentPolls {
 public:
  void record(const LoadedWord& word, Time time) {
    for (Entry& entry : entries_) {
      if (entry.word.instruction != word.instruction) continue;
      // An equal time means another lane of the same execution.
      if (entry.time != time)
        entry = {.word = word, .time = time, .is_repeated = entry.word.address == word.address};
      return;
    }
    entries_[added_count_++ % entries_.size()] = {.word = word, .time = time};
  }

  // Returns the words that one instruction has recently loaded twice in a row.
  std::vector<LoadedWord> repeated_words(Time now) const;

 private:
  struct Entry {
    LoadedWord word{};
    Time time{};
    bool is_repeated = false;  // The instruction has loaded this word twice in a row.
  };

  // One for each load instruction. The oldest is replaced first. Their number is an arbitrary limit on how
  // many loads are remembered.
  std::array<Entry, 4> entries_{};
  unsigned added_count_ = 0;
};

// The first comparison that uses a loaded value.
struct PollComparison {
  const Instruction* comparison = nullptr;  // Null if no comparison follows the load closely.
  Slot awaited_operand = kNoRegister;       // The comparison's other operand.
  bool is_value_unmodified = true;          // False if the value is masked or shifted before the comparison.
};
PollComparison find_poll_comparison(const Instruction& load);

// Whether the load is in a loop that has a warp vote between the load and the backward branch.
bool is_in_loop_with_vote(const Instruction& load);

// `frame` is the frame in which the load ran, or null if that call has returned.
PolledWord describe_poll(const Frame* frame, const LoadedWord& word);

}  // namespace verbatim::gpu
