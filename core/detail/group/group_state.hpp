// The state behind a Group, which the group's windows share. A rail is one of a rank's NICs, and a lane is
// one of the queues to a peer.
#pragma once

#include <bitset>
#include <memory>
#include <vector>

#include "core/detail/group/exported_block.hpp"
#include "core/detail/group/transport_choice.hpp"
#include "core/detail/queue/queue_memory.hpp"

namespace gdaki::detail {

// This rank's queues to one rank.
struct Peer {
  TransportChoice choice;

  // Used if the transport has a NIC. The index is the lane.
  std::vector<gdaki::Queue> nic_queues{};

  // Used if the transport is `self` or `peer`. The index of the vectors is the lane.
  std::vector<QueueMemory> mapped_queues{};
  std::vector<std::shared_ptr<std::byte>> peer_rings{};  // Keeps the peer's receive rings mapped.
  MemoryBlock mapping_table{};                           // One Mapping for each of the peer's windows.
};

struct GroupState {
  Bootstrap world;
  Location ring_location;
  // Host or GPU memory. It becomes pinned memory if one of the NICs cannot access the GPU.
  Location window_location = state_location(ring_location);
  std::uint32_t rails = 1;
  std::uint32_t lanes = 1;
  std::vector<Device> devices{};                  // The index is the rail. Empty if no peer needs a NIC.
  std::vector<Peer> peers{};                      // The index is the rank.
  MemoryBlock queue_table{};                      // The array that GroupHandle::queues points to.
  std::bitset<kMaxMappings> used_window_slots{};  // The entries of the mapping tables that windows occupy.
};

}  // namespace gdaki::detail
