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
// Records that the process uses an emulated NIC or GPU. From then on its threads report their waits to the
// simulator.
VERBATIM_EXPORT void verbatim_note_hardware_use();

// The next three functions are for the library of the simulated clock.

// The run's private folder, or null outside the simulator.
VERBATIM_EXPORT const char* verbatim_directory();
// The latest time, in nanoseconds, that the process has read from the simulated clock.
VERBATIM_EXPORT std::uint64_t* verbatim_shown_time();
// Waits until the simulator has reached verbatim_shown_time, and then for up to `nanoseconds` more. Returns
// whether the hardware has written to the process, which ends the wait. It does nothing if the thread is
// inside another call to the simulator.
VERBATIM_EXPORT bool verbatim_spin(std::uint64_t nanoseconds);

namespace verbatim::preload {

using protocol::Call;
using protocol::Reply;

// The exit status of a process that cannot reach the simulator.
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
