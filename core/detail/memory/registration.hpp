// Registers memory with a NIC. GPU memory is registered as a dma-buf or through nvidia-peermem, whichever
// works.
#pragma once

#include <cstddef>
#include <memory>

#include "core/detail/devices/context.hpp"
#include "core/detail/memory/memory.hpp"

namespace gdaki::detail {

// Returns how the NIC accesses GPU memory. The first call for a context tries each method on the current GPU.
const GpuAccess& gpu_access(DeviceContext& context);

// Registers a memory region with all access rights. The region keeps the context alive.
std::shared_ptr<ibv_mr> register_memory(const std::shared_ptr<DeviceContext>& context, void* data,
                                        std::size_t bytes, Location location);

// Registers the ring memory of a DEVX queue.
std::shared_ptr<mlx5dv_devx_umem> register_rings(DeviceContext& context, const Block& rings);

}  // namespace gdaki::detail
