// What a waiting thread waits for, to be told in a report.
#pragma once

#include <array>
#include <vector>

#include "emu/gpu/observer.hpp"

namespace verbatim::gpu {

struct Frame;

// A warp's last few strong loads.
class RecentPolls {
 public:
  void note(const Reading& reading, Time time) {
    for (Entry& entry : entries_) {
      if (entry.reading.instruction != reading.instruction) continue;
      if (entry.time != time) entry = {reading, time, entry.reading.address == reading.address};
      return;
    }
    entries_[next_++ % entries_.size()] = {reading, time, false};
  }
  // Those that have lately read one word again.
  std::vector<Reading> repeated(Time now) const;

 private:
  struct Entry {
    Reading reading{};
    Time time{};
    bool repeated = false;
  };
  std::array<Entry, 4> entries_{};
  unsigned next_ = 0;
};

// The comparison that a loaded value reaches first.
struct Test {
  const Instruction* comparison = nullptr;
  Slot awaited = Instruction::kDiscard;  // its other operand
  bool whole = true;                     // the value has not been masked or shifted on the way
};
Test find_test(const Instruction& load);
// Whether the lanes vote on going round the loop that a load is in.
bool ends_in_vote(const Instruction& load);

// `frame` is null if the load's own call has returned.
Polled describe_poll(const Frame* frame, const Reading& reading);

}  // namespace verbatim::gpu
