// The record of a process that has ended, as the simulator's own waits and the journal both report it.
#pragma once

#include <sys/types.h>

namespace verbatim::supervisor {

struct ProcessExit {
  pid_t pid;
  int status;  // as from waitpid
};

}  // namespace verbatim::supervisor
