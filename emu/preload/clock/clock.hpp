// The internals of libverbatim-clock.so, which `--clock simulated` preloads into each process. It makes
// libc's clocks and sleeps, and the rdtsc instruction, follow simulated time.
#pragma once

#include <cstdint>

namespace verbatim::preload {

// Returns the simulated nanoseconds since the start of the run. Each reading advances the process's time a
// little, so that a loop which waits for the clock ends. The call may block until the simulator has caught
// up.
std::uint64_t read_simulated_ns();
// What CLOCK_MONOTONIC read at the start of the run.
std::uint64_t monotonic_epoch_ns();
// Makes rdtsc raise SIGSEGV, and installs the handler that emulates the instruction. A second call reinstalls
// the handler if some code has replaced it without going through this library's sigaction or signal.
void trap_timestamp_counter();

}  // namespace verbatim::preload
