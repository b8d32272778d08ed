// Shares a MemoryBlock with a rank that accesses it with loads and stores, on the transport `self` or `peer`.
#pragma once

#include <cstddef>
#include <memory>

#include "core/detail/cuda/gpu.hpp"
#include "core/detail/memory/memory.hpp"
#include "core/queue.hpp"

namespace gdaki::detail {

// Describes a MemoryBlock to another rank. The owner sends this struct as plain bytes.
struct SharedBlock {
  SharedBlock() = default;
  SharedBlock(const Block& block, Transport transport);

  // Called by the receiving rank. Returns the block's address in that rank, and keeps the block mapped.
  std::shared_ptr<std::byte> open(Transport transport) const;

  std::byte* owner_address = nullptr;
  std::size_t size = 0;
  // For the transport `peer`. An IPC handle covers a complete allocation, which may start before the block.
  std::size_t offset_in_allocation = 0;
  gpu::IpcHandle ipc_handle{};
};

}  // namespace gdaki::detail
