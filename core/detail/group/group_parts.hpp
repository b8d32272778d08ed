// What a group and its windows share. Not public.
#pragma once

#include <bitset>
#include <memory>
#include <vector>

#include "core/detail/cuda/gpu.hpp"
#include "core/detail/group/transport.hpp"
#include "core/detail/queue/queue_memory.hpp"

namespace gdaki::detail {

// A block, as a mapped peer learns of it.
struct SharedBlock {
  SharedBlock() = default;
  SharedBlock(const Block& block, Transport transport);
  // Where this rank reaches it.
  std::shared_ptr<std::byte> open(Transport transport) const;

  std::byte* data = nullptr;
  std::size_t size = 0;
  std::size_t offset = 0;
  gpu::IpcHandle handle{};
};

// The lanes to one rank: `queues` through a NIC, and otherwise the rest.
struct Peer {
  Choice choice;
  std::vector<gdaki::Queue> queues{};
  std::vector<QueueMemory> mapped_queues{};
  Block mappings{};
  std::vector<std::shared_ptr<std::byte>> their_rings{};
};

struct GroupParts {
  Bootstrap world;
  Location location;
  Location windows_at = home_of(location);
  std::uint32_t rails = 1;
  std::uint32_t lanes = 1;
  std::vector<Device> devices{};  // by rail; none if no peer is reached through one
  std::vector<Peer> peers{};
  Block handles{};
  std::bitset<kMostMappings> windows{};
};

}  // namespace gdaki::detail
