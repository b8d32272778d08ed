// Makes sure that no process of a run survives if the simulator is killed with SIGKILL. The simulator's
// descendants would then be adopted by init, and nothing would show which run they belonged to. So each of
// them inherits a mark, and a small program (emu/reaper) outlives the simulator and kills all marked
// processes.
//
// The mark is a random value of RLIMIT_LOCKS, a limit that Linux has not enforced since 2.4.25. Unlike an
// environment variable, a session or a file descriptor, it survives `env -i`, setsid and a change of user.
#pragma once

#include <cstdint>

#include "emu/sim/file_descriptor.hpp"

namespace verbatim::supervisor {

class Reaper {
 public:
  // Starts the reaper program.
  Reaper();
  Reaper(const Reaper&) = delete;
  Reaper& operator=(const Reaper&) = delete;
  // Tells the reaper to exit without killing anything, and waits until it has.
  ~Reaper();

  // Call this in a child, between fork and exec.
  void mark_this_process() const;

 private:
  std::uint64_t mark_;
  // If this closes before a byte has been sent, the reaper knows that the simulator died.
  FileDescriptor socket_;
};

}  // namespace verbatim::supervisor
