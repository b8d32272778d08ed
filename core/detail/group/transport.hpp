// Chooses the transport between each two ranks. Not public.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "core/detail/cuda/gpu.hpp"
#include "core/group.hpp"

namespace gdaki::detail {

inline constexpr std::array kTransports{Transport::kSelf, Transport::kPeer, Transport::kRc,
                                        Transport::kVerbs};

constexpr bool uses_nic(Transport transport) {
  return transport == Transport::kRc || transport == Transport::kVerbs;
}
// For a queue that belongs to no group.
Transport transport_on(const Device& device);

// What one rank could use, whoever its peer.
struct Means {
  explicit Means(Location location);

  std::array<std::string, kTransports.size()> refusals;  // empty where it is usable
  std::vector<std::string> nics;                         // the nearest first
  std::vector<gpu::Identity> gpus;
  gpu::Identity own_gpu{};
};

struct Choice {
  Transport transport;
  std::string passed_over;  // the better ones, with their refusals
};

// By peer. Both ends of each pair come to the same choice, or throw with every refusal.
std::vector<Choice> choose_transports(const Bootstrap& world, const Means& means);

}  // namespace gdaki::detail
