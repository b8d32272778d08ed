#include "core/detail/memory/pinning.hpp"

#include <algorithm>

#include "core/detail/cuda/gpu.hpp"
#include "core/detail/devices/check.hpp"
#include "core/detail/iwarp/regions.hpp"

namespace gdaki::detail {
namespace {

using Way = GpuAccess::Way;

constexpr int kAccess =
    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;

// The region holds the dma-buf, so its descriptor may go.
std::shared_ptr<ibv_mr> by_dma_buf(const Context& context, void* data, std::size_t bytes) {
  const gpu::DmaBuf pages = gpu::export_dma_buf(data, bytes);
  return own(ibv_reg_dmabuf_mr(context.pd.get(), pages.offset, bytes, reinterpret_cast<std::uintptr_t>(data),
                               pages.file, kAccess),
             ibv_dereg_mr, "register a dma-buf (that takes Linux 5.12, and a NIC driver that knows them)");
}

std::shared_ptr<ibv_mr> by_address(const Context& context, void* data, std::size_t bytes, bool on_gpu) {
  return own(ibv_reg_mr(context.pd.get(), data, bytes, kAccess), ibv_dereg_mr,
             on_gpu ? "register GPU memory by its address (that takes nvidia-peermem)"
                    : "register memory (it must be mapped, and within ulimit -l)");
}

GpuAccess probe(const Context& context) {
  const Block sample(Location::kGpu, kPageSize);
  if (context.iwarp) return {Way::kStaged, "on iWARP a CPU does the atomics"};
  GpuAccess access;
  try {
    by_dma_buf(context, sample.data(), sample.size());
    return access;
  } catch (const Error& error) {
    access = {Way::kPeerMemory, std::string("not dma-buf: ") + error.what()};
  }
  try {
    by_address(context, sample.data(), sample.size(), true);
    return access;
  } catch (const Error& error) {
    return {Way::kStaged, access.passed_over + "; not peer memory: " + error.what()};
  }
}

}  // namespace

const GpuAccess& gpu_access(Context& context) {
  const std::scoped_lock lock(context.mutex);
  if (!context.gpu_access) context.gpu_access = probe(context);
  return *context.gpu_access;
}

Location placement(const Device& device, Location wanted) {
  return wanted == Location::kGpu && gpu_access(*context_of(device)).way == Way::kStaged ? Location::kPinned
                                                                                         : wanted;
}

std::shared_ptr<ibv_mr> pin(const std::shared_ptr<Context>& context, void* data, std::size_t bytes,
                            bool on_gpu) {
  bytes = std::max<std::size_t>(bytes, 1);
  if (on_gpu && gpu_access(*context).way == Way::kStaged) {
    throw Error("cannot register GPU memory (" + gpu_access(*context).passed_over +
                "). Use a Buffer or a Window, which are then staged through the host");
  }
  std::shared_ptr<ibv_mr> region = on_gpu && gpu_access(*context).way == Way::kDmaBuf
                                       ? by_dma_buf(*context, data, bytes)
                                       : by_address(*context, data, bytes, on_gpu);
  ibv_mr* const bare = region.get();
  if (context->iwarp) context->iwarp->add(*bare);
  return {bare, [context, region](ibv_mr* /*unused*/) mutable {
            if (context->iwarp) context->iwarp->remove(*region);
            region.reset();
          }};
}

std::shared_ptr<mlx5dv_devx_umem> pin_rings(Context& context, const Block& rings) {
  constexpr const char* kAction = "register a queue's memory";
  if (rings.location() != Location::kGpu || gpu_access(context).way != Way::kDmaBuf) {
    return own(mlx5dv_devx_umem_reg(context.verbs.get(), rings.data(), rings.size(), IBV_ACCESS_LOCAL_WRITE),
               mlx5dv_devx_umem_dereg, kAction);
  }
  // In place of an address it takes the offset in the dma-buf.
  const gpu::DmaBuf pages = gpu::export_dma_buf(rings.data(), rings.size());
  mlx5dv_devx_umem_in request{
      .addr = reinterpret_cast<void*>(pages.offset),  // NOLINT(performance-no-int-to-ptr)
      .size = rings.size(),
      .access = IBV_ACCESS_LOCAL_WRITE,
      .pgsz_bitmap = kPageSize,
      .comp_mask = MLX5DV_UMEM_MASK_DMABUF,
      .dmabuf_fd = pages.file};
  return own(mlx5dv_devx_umem_reg_ex(context.verbs.get(), &request), mlx5dv_devx_umem_dereg, kAction);
}

}  // namespace gdaki::detail
