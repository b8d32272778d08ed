// What the stand-ins for the CUDA runtime and driver share. All state that both can see is in the simulator.
#pragma once

#include <cuda.h>

#include "emu/preload/channel.hpp"

namespace verbatim::preload {

inline constexpr int kDefaultSharedLimit = 48 * 1024;

inline protocol::GpuProperties properties() {
  protocol::GpuProperties result{};
  cuda_call(Call::kProperties, &result);
  return result;
}

// Stores a call's first result, if the call succeeds.
template <class T, class... Arguments>
int create(T* result, Call kind, Arguments... arguments) {
  if (result == nullptr) return protocol::kInvalidValue;
  const Reply reply = cuda_call(kind, arguments...);
  if (reply.status == protocol::kSuccess) *result = std::bit_cast<T>(reply.values[0]);
  return reply.status;
}

template <class Event>
int elapsed_time(float* milliseconds, Event start, Event end) {
  std::int64_t picoseconds = 0;
  const int status = create(&picoseconds, Call::kElapsedTime, start, end);
  if (milliseconds == nullptr) return protocol::kInvalidValue;
  *milliseconds = static_cast<float>(static_cast<double>(picoseconds) / 1e9);
  return status;
}

inline int priority_range(int* least, int* greatest) {
  if (least != nullptr) *least = 0;
  if (greatest != nullptr) *greatest = protocol::kGreatestPriority;
  return protocol::kSuccess;
}

// The runtime's and the driver's attributes have the same numbers.
int device_attribute(int* value, int attribute);
int write_pci_bus_id(char* text, int size);
bool is_our_pci_bus_id(const char* text);

struct StatusText {
  int status;
  const char* runtime_name;
  const char* driver_name;
  const char* description;
};
const StatusText& text_of(int status);

}  // namespace verbatim::preload
