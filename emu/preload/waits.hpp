#pragma once

#include <sys/types.h>

namespace verbatim::preload {

// Looks for libmlx5, whose polling is then taken as waiting. Call it whenever that may have been loaded.
void find_provider();
// Returns the result of a call on a socket. NCCL spins on empty ones while it connects, which would keep the
// rank that it waits for off the cores, so a thread that finds many in a row gives way.
ssize_t note_socket_call(ssize_t result);

}  // namespace verbatim::preload
