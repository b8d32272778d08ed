// Chooses the transport between each pair of ranks, and keeps the reason why each better transport was
// rejected.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "core/detail/cuda/gpu.hpp"
#include "core/group.hpp"

namespace gdaki::detail {

// All transports, in order of preference.
inline constexpr std::array kTransports{Transport::kSelf, Transport::kPeer, Transport::kRc,
                                        Transport::kVerbs};

constexpr bool uses_nic(Transport transport) {
  return transport == Transport::kRc || transport == Transport::kVerbs;
}

// Holds one T for each transport.
template <class T>
struct PerTransport {
  T& operator[](Transport transport) { return values.at(static_cast<std::size_t>(transport)); }
  const T& operator[](Transport transport) const { return values.at(static_cast<std::size_t>(transport)); }

  std::array<T, kTransports.size()> values{};
};

// Returns the transport of a Queue that belongs to no group.
Transport choose_queue_transport(const Device& device);

// What this rank's hardware and environment allow, regardless of the peer.
struct Capabilities {
  explicit Capabilities(Location ring_location);

  PerTransport<std::string> unusable_reasons;  // A transport is usable if its reason is empty.
  std::vector<std::string> nic_names;          // The usable NICs, nearest first.
  std::vector<gpu::DeviceInfo> visible_gpus;
  gpu::DeviceInfo current_gpu{};
};

struct TransportChoice {
  Transport transport;
  std::string rejected_transports;  // One line for each better transport, with the reason.
};

// Returns the choice for each peer. All ranks call this together, and both ranks of a pair reach the same
// choice. If a pair has no transport in common, both ranks throw with all the reasons.
std::vector<TransportChoice> choose_transports(const Bootstrap& world, const Capabilities& capabilities);

}  // namespace gdaki::detail
