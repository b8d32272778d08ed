#include "core/detail/memory/registration.hpp"

#include <algorithm>

#include "core/detail/cuda/gpu.hpp"
#include "core/detail/devices/rdma_errors.hpp"
#include "core/detail/iwarp/region_table.hpp"

namespace gdaki::detail {
namespace {

using Method = GpuAccess::Method;

constexpr int kAllAccessFlags =
    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;

// The region keeps its own reference to the dma-buf, so the file descriptor can be closed on return.
std::shared_ptr<ibv_mr> register_dma_buf(const DeviceContext& context, void* data, std::size_t bytes) {
  const gpu::DmaBuf dma_buf = gpu::export_dma_buf(data, bytes);
  ibv_mr* const region =
      ibv_reg_dmabuf_mr(context.pd.get(), dma_buf.offset, bytes, reinterpret_cast<std::uintptr_t>(data),
                        dma_buf.fd, kAllAccessFlags);
  return own_or_throw(region, ibv_dereg_mr,
                      "register a dma-buf (that needs Linux 5.12, and a NIC driver that supports dma-bufs)");
}

std::shared_ptr<ibv_mr> register_by_address(const DeviceContext& context, void* data, std::size_t bytes,
                                            Location location) {
  const char* const action = location == Location::kGpu
                                 ? "register GPU memory by its address (that needs nvidia-peermem)"
                                 : "register memory (it must be mapped, and within ulimit -l)";
  return own_or_throw(ibv_reg_mr(context.pd.get(), data, bytes, kAllAccessFlags), ibv_dereg_mr, action);
}

// Tries to register one page of GPU memory with each method in turn. If none works, the result is kStaged,
// which means that gdaki uses pinned host memory in place of GPU memory.
GpuAccess probe_gpu_access(const DeviceContext& context) {
  const MemoryBlock page(Location::kGpu, kPageSize);
  if (context.is_iwarp())
    return {.method = Method::kStaged, .rejected_methods = "on iWARP a CPU does the atomics"};
  std::string rejected;
  try {
    register_dma_buf(context, page.data(), page.size());
    return {.method = Method::kDmaBuf};
  } catch (const Error& error) {
    rejected = std::string("not dma-buf: ") + error.what();
  }
  try {
    register_by_address(context, page.data(), page.size(), Location::kGpu);
    return {.method = Method::kPeerMemory, .rejected_methods = rejected};
  } catch (const Error& error) {
    return {.method = Method::kStaged, .rejected_methods = rejected + "; not peer memory: " + error.what()};
  }
}

// Whether `location` is GPU memory, and the NIC accesses GPU memory by `method`.
bool is_gpu_memory_accessed_by(Method method, DeviceContext& context, Location location) {
  return location == Location::kGpu && gpu_access(context).method == method;
}

}  // namespace

const GpuAccess& gpu_access(DeviceContext& context) {
  const std::scoped_lock lock(context.mutex);
  if (!context.gpu_access) context.gpu_access = probe_gpu_access(context);
  return *context.gpu_access;
}

Location registrable_location(const Device& device, Location wanted) {
  return is_gpu_memory_accessed_by(Method::kStaged, *context_of(device), wanted) ? Location::kPinned : wanted;
}

std::shared_ptr<ibv_mr> register_memory(const std::shared_ptr<DeviceContext>& context, void* data,
                                        std::size_t bytes, Location location) {
  bytes = std::max<std::size_t>(bytes, 1);
  if (is_gpu_memory_accessed_by(Method::kStaged, *context, location)) {
    throw Error("cannot register GPU memory (" + gpu_access(*context).rejected_methods +
                "). Use a Buffer or a Window, which are then staged through the host");
  }
  std::shared_ptr<ibv_mr> region = is_gpu_memory_accessed_by(Method::kDmaBuf, *context, location)
                                       ? register_dma_buf(*context, data, bytes)
                                       : register_by_address(*context, data, bytes, location);
  if (context->is_iwarp()) context->iwarp_regions->add(*region);
  auto deregister = [context, region](ibv_mr* /*unused*/) mutable {
    if (context->is_iwarp()) context->iwarp_regions->remove(*region);
    region.reset();  // The region must be deregistered before the context can be closed.
  };
  return {region.get(), std::move(deregister)};
}

std::shared_ptr<mlx5dv_devx_umem> register_rings(DeviceContext& context, const MemoryBlock& rings) {
  constexpr const char* kAction = "register a queue's memory";
  if (!is_gpu_memory_accessed_by(Method::kDmaBuf, context, rings.location())) {
    return own_or_throw(
        mlx5dv_devx_umem_reg(context.verbs.get(), rings.data(), rings.size(), IBV_ACCESS_LOCAL_WRITE),
        mlx5dv_devx_umem_dereg, kAction);
  }
  const gpu::DmaBuf dma_buf = gpu::export_dma_buf(rings.data(), rings.size());
  // For a dma-buf, the field `addr` holds the offset in the dma-buf.
  mlx5dv_devx_umem_in request{
      .addr = reinterpret_cast<void*>(dma_buf.offset),  // NOLINT(performance-no-int-to-ptr)
      .size = rings.size(),
      .access = IBV_ACCESS_LOCAL_WRITE,
      .pgsz_bitmap = kPageSize,
      .comp_mask = MLX5DV_UMEM_MASK_DMABUF,
      .dmabuf_fd = dma_buf.fd};
  return own_or_throw(mlx5dv_devx_umem_reg_ex(context.verbs.get(), &request), mlx5dv_devx_umem_dereg,
                      kAction);
}

}  // namespace gdaki::detail
