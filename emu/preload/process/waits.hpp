// Detects threads that wait by polling, so that the simulator can advance its clock meanwhile. A thread that
// blocks in Linux needs no hook, because the simulator sees that in /proc.
#pragma once

#include <sys/types.h>

namespace verbatim::preload {

// Finds the code of libmlx5 in memory, so that its polls of a CQ can be recognized. Call this whenever
// libmlx5 may have been loaded.
void locate_mlx5_provider();
// Takes the result of a call on a socket and returns it unchanged. After several calls in a row that found no
// data, the thread yields its core. NCCL spins on empty sockets while it connects, which would keep the rank
// that it is waiting for from running.
ssize_t yield_if_socket_polling(ssize_t result);

}  // namespace verbatim::preload
