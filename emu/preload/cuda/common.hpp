// What the stand-ins for the CUDA runtime and driver share. All state that both can see is in the simulator.
#pragma once

#include <cuda.h>

#include <optional>

#include "emu/preload/channel.hpp"

namespace verbatim::preload {

inline constexpr int kDefaultSharedLimit = 48 * 1024;

// Of a device, or of the current one. `status` says whether there is such a device.
struct Properties : protocol::GpuProperties {
  int status;
};
inline Properties properties(std::optional<int> device = {}) {
  Properties result{};
  result.status = cuda_call(Call::kProperties, static_cast<protocol::GpuProperties*>(&result),
                            device ? static_cast<std::uint32_t>(*device) : protocol::kCurrentDevice)
                      .status;
  return result;
}
inline int check_device(int device) { return properties(device).status; }

inline std::uint64_t primary_context(int device) {
  return protocol::primary_context(static_cast<std::uint32_t>(device));
}
inline int device_of(std::uint64_t context) { return static_cast<int>(protocol::ordinal_of(context)); }
inline bool is_primary(std::uint64_t context) { return context == primary_context(device_of(context)); }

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

// These return a status. The runtime's and the driver's attributes have the same numbers.
int device_attribute(int* value, int attribute, int device);
int count_devices(int* count);
int current_device(int* device);
int can_access_peer(int* can, int device, int peer);
int write_pci_bus_id(char* text, int size, int device);
int find_pci_bus_id(int* device, const char* text);
int stream_priority(CUstream stream, int* priority);
int attribute_of(const protocol::GpuProperties& gpu, int attribute);
CUuuid uuid_of(const protocol::GpuProperties& gpu);

struct StatusText {
  int status;
  const char* runtime_name;
  const char* driver_name;
  const char* description;
};
const StatusText& text_of(int status);

}  // namespace verbatim::preload
