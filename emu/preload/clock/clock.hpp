// The library that `--clock simulated` adds to each process.
#pragma once

#include <cstdint>

namespace verbatim::preload {

// Nanoseconds since the run began. Each reading costs a little.
std::uint64_t read_clock();
// Of CLOCK_MONOTONIC at that beginning.
std::uint64_t monotonic_epoch();
// Makes rdtsc fault, and serves it. Doing so again takes SIGSEGV back from whoever has taken it unseen.
void trap_timestamp_counter();

}  // namespace verbatim::preload
