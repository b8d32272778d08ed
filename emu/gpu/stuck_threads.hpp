// Describes the GPU threads that cannot proceed, and what they wait for. emu/check turns these descriptions
// into the report of a hang.
#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <string_view>
#include <vector>

#include "emu/gpu/fault.hpp"

namespace verbatim::gpu {

class Gpu;

// A word of memory that a loop reads repeatedly.
struct Polled {
  Address address;
  std::uint64_t value;
  // The value that the loop compares the word with, if a simple analysis of the code finds one.
  std::optional<std::uint64_t> awaited{};
  // The relation between the word and the awaited value that would end the loop, such as ">=". Empty if the
  // loop masks or shifts the word before the comparison.
  std::string_view relation{};
};

// Threads of one warp that are stuck in the same way. If they poll no words, then they wait for other threads
// or are in a loop that reads no memory.
struct StuckThreads {
  ThreadPlace first;
  std::uint32_t count;
  bool at_barrier;  // They wait for other threads at a block barrier or a warp collective.
  std::vector<Polled> words;
  const memory::AddressSpace* space;
};

// The base class of work that can be stuck: a kernel launch, or a stream's wait for a value. The object is
// registered with its GPU for as long as it exists.
class StuckThreadReporter {
 public:
  explicit StuckThreadReporter(Gpu& gpu);
  StuckThreadReporter(const StuckThreadReporter&) = delete;
  StuckThreadReporter& operator=(const StuckThreadReporter&) = delete;
  virtual ~StuckThreadReporter();

  virtual std::vector<StuckThreads> stuck_threads() const = 0;

 private:
  std::list<const StuckThreadReporter*>& registry_;
  std::list<const StuckThreadReporter*>::iterator registry_entry_;
};

}  // namespace verbatim::gpu
