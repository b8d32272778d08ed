// The connection to the simulator. It lives in the base library, and the CUDA stand-ins share it.
#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <type_traits>

#include "emu/protocol/protocol.hpp"

#define VERBATIM_EXPORT extern "C" __attribute__((visibility("default")))

// Sends a request and waits. A descriptor that comes with the reply is stored in `descriptor`. If the
// simulator cannot be reached, the process ends with a message.
VERBATIM_EXPORT void verbatim_call(const verbatim::protocol::Request* request,
                                   verbatim::protocol::Reply* reply, int* descriptor);
// From then on the process's threads tell the simulator when they yield.
VERBATIM_EXPORT void verbatim_note_hardware_use();
// These three are for the simulated clock. The first gives the simulator's folder, or null.
VERBATIM_EXPORT const char* verbatim_directory();
// The latest time that the process has been shown, in nanoseconds.
VERBATIM_EXPORT std::uint64_t* verbatim_shown_time();
// Waits for the simulator to reach that time, and for so much longer or until the hardware writes to the
// process. Returns whether it has. In the middle of another call it does nothing.
VERBATIM_EXPORT bool verbatim_spin(std::uint64_t nanoseconds);

namespace verbatim::preload {

using protocol::Call;
using protocol::Reply;

// Null when the process does not run under the simulator.
const char* directory();
std::uint32_t job();
struct ClusterShape {
  std::uint64_t hosts = 0;  // none outside the simulator
  std::uint64_t gpus = 1;   // in each
  std::uint64_t nics = 1;
};
const ClusterShape& cluster_shape();
// As its environment says, with no call to the simulator. Nothing if that names none of the hosts.
std::optional<std::uint64_t> own_host();
// Open MPI starts one on each host, even where no rank will run. Its look at the devices is no use of them.
bool is_launchers_daemon();
// Whether this thread may be parked in a call: the process uses the hardware, and no call is under way.
bool may_park();
// By this thread.
std::uint64_t calls_made();

template <class... Arguments>
protocol::Request request(Call call, Arguments... arguments) {
  [[maybe_unused]] const auto word = []<class T>(T value) {
    if constexpr (std::is_pointer_v<T>) {
      return std::bit_cast<std::uint64_t>(value);
    } else {
      return static_cast<std::uint64_t>(value);
    }
  };
  return {call, {word(arguments)...}};
}

inline Reply call(const protocol::Request& request, int* descriptor = nullptr) {
  Reply reply;
  verbatim_call(&request, &reply, descriptor);
  return reply;
}

}  // namespace verbatim::preload
