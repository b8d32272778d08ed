// What a waiting thread waits for, to be told in a report.
#pragma once

#include <array>
#include <vector>

#include "emu/gpu/observer.hpp"

namespace verbatim::gpu {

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

Polled describe_poll(const Program& program, const std::vector<Row>& registers, const Reading& reading);

}  // namespace verbatim::gpu
