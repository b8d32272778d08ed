// A process's connection to the simulator. It is implemented in libverbatim-preload.so, which exports the
// verbatim_* functions so that the clock library and the CUDA replacements share the same connection.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

#include "emu/protocol/protocol.hpp"

#define VERBATIM_EXPORT extern "C" __attribute__((visibility("default")))

// Sends a request and waits for the reply. If the reply carries a file descriptor, it is stored in
// `descriptor`. If the simulator cannot be reached, the process exits with a message.
VERBATIM_EXPORT void verbatim_call(const verbatim::protocol::Request* request,
                                   verbatim::protocol::Reply* reply, int* descriptor);
// Records that the process uses an emulated NIC or GPU. From then on a thread that waits by yielding or by
// polling a CQ blocks in the simulator instead, so that simulated time can advance.
VERBATIM_EXPORT void verbatim_note_hardware_use();

// The next three functions are for libverbatim-clock.so, which implements `--clock simulated` (clock/).

// The run's private folder, or null outside the simulator.
VERBATIM_EXPORT const char* verbatim_directory();
// The latest time, in nanoseconds, that the process has read from the simulated clock. It may be a little
// ahead of the simulator's time. The caller updates it through the pointer.
VERBATIM_EXPORT std::uint64_t* verbatim_latest_clock_reading();
// Waits until the simulator's time has reached that latest reading, and then for up to `nanoseconds` more.
// Returns whether a NIC or a GPU has written to the process's memory, which ends the wait. It returns false
// at once if the thread is inside another call to the simulator.
VERBATIM_EXPORT bool verbatim_spin(std::uint64_t nanoseconds);

namespace verbatim::preload {

using protocol::Call;
using protocol::Reply;

// The exit status of a process that cannot reach the simulator. Wrappers such as env and timeout use the same
// status for their own failures.
inline constexpr int kNoSimulatorExitStatus = 125;

// Whether this thread may block in the simulator to report a wait. That requires that the process uses the
// emulated hardware, and that the thread is not inside a call to the simulator already.
bool can_wait_in_simulator();
// The number of calls to the simulator that this thread has made.
std::uint64_t thread_call_count();

template <class T>
std::uint64_t to_argument(T value) {
  if constexpr (std::is_pointer_v<T>) {
    return std::bit_cast<std::uint64_t>(value);
  } else {
    return static_cast<std::uint64_t>(value);
  }
}

template <class... Arguments>
protocol::Request make_request(Call call, Arguments... arguments) {
  return {call, {to_argument(arguments)...}};
}

inline Reply call_simulator(const protocol::Request& request, int* descriptor = nullptr) {
  Reply reply;
  verbatim_call(&request, &reply, descriptor);
  return reply;
}

}  // namespace verbatim::preload
