// After SIGKILL of the simulator its descendants pass to init, and nothing says whose they were. So each
// inherits a mark, and a small process that outlives the simulator kills all that bear it.
//
// The mark is a random value of RLIMIT_LOCKS, which Linux has not enforced since 2.4.25. Unlike a variable, a
// session or a descriptor, it survives `env -i`, setsid and a change of user.
#pragma once

#include <cstdint>

#include "emu/sim/descriptor.hpp"

namespace verbatim::supervisor {

class Reaper {
 public:
  Reaper();
  Reaper(const Reaper&) = delete;
  Reaper& operator=(const Reaper&) = delete;
  ~Reaper();

  // In a child.
  void mark_this_process() const;

 private:
  std::uint64_t mark_;
  Descriptor line_;  // its end tells the reaper of ours
};

}  // namespace verbatim::supervisor
