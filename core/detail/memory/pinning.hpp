// How a NIC gets at memory. Not public.
#pragma once

#include <cstddef>
#include <memory>

#include "core/detail/devices/context.hpp"
#include "core/detail/memory/memory.hpp"

namespace gdaki::detail {

// Tries each way on the current GPU, once for each context.
const GpuAccess& gpu_access(Context& context);

std::shared_ptr<ibv_mr> pin(const std::shared_ptr<Context>& context, void* data, std::size_t bytes,
                            bool on_gpu);
// For the rings of a DEVX queue.
std::shared_ptr<mlx5dv_devx_umem> pin_rings(Context& context, const Block& rings);

}  // namespace gdaki::detail
