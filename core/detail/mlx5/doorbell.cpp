#include "core/detail/mlx5/doorbell.hpp"

#include <utility>

#include "core/detail/cuda/gpu.hpp"
#include "core/detail/devices/check.hpp"
#include "core/detail/memory/memory.hpp"
#include "core/detail/queue/proxy.hpp"
#include "device/detail/host_platform.hpp"

namespace gdaki::detail {
namespace {

std::shared_ptr<void> direct(Context& context, Location location) {
  if (location == Location::kHost) return {context.uar, context.uar->reg_addr};
  const std::scoped_lock lock(context.mutex);
  if (!context.gpu_doorbell) context.gpu_doorbell = gpu::map_io(context.uar->reg_addr, sizeof(std::uint64_t));
  return context.gpu_doorbell;
}

// Kernels store the doorbell's value in host memory, and the proxy passes each new one on.
std::shared_ptr<void> through_proxy(Context& context, Location location) {
  if (location == Location::kHost)
    throw Error("a proxy rings for kernels, and host threads drive this queue");
  const Block memory(Location::kPinned, sizeof(std::uint64_t));
  // A value holds 16 bits of the ticket, and no ring is so deep that the same one could come twice in a row.
  const auto pass_on = [memory, uar = context.uar, passed = std::uint64_t{0}]() mutable {
    using Host = Platform<Sharing::kGpu>;
    const std::uint64_t value = Host::acquire(reinterpret_cast<const std::uint64_t*>(memory.data()));
    if (std::exchange(passed, value) == value) return;
    Host::ring(static_cast<std::uint64_t*>(uar->reg_addr), {static_cast<std::uint32_t>(value)},
               {static_cast<std::uint32_t>(value >> 32)});
  };
  return {Proxy::add(context, pass_on), memory.data()};
}

}  // namespace

DoorbellPath::DoorbellPath(const std::shared_ptr<Context>& context, Location location, Doorbell wanted)
    : mode(wanted), uar(context->uar) {
  if (wanted == Doorbell::kBlueFlame) {
    // A page of its own, since the copies of two QPs must not mingle.
    uar = own(mlx5dv_devx_alloc_uar(context->verbs.get(), MLX5DV_UAR_ALLOC_TYPE_BF), mlx5dv_devx_free_uar,
              "allocate a BlueFlame page (the machine must map it write-combining)", context);
    target = location == Location::kHost ? std::shared_ptr<void>(uar, uar->reg_addr)
                                         : gpu::map_io(uar->reg_addr, kSendSegments * sizeof(WqeSegment));
  } else if (wanted != Doorbell::kAuto) {
    target = wanted == Doorbell::kDirect ? direct(*context, location) : through_proxy(*context, location);
  } else {
    try {
      target = direct(*context, location);
      mode = Doorbell::kDirect;
      reason = location == Location::kHost ? "host threads reach the NIC" : "the GPU reaches the NIC";
    } catch (const Error& error) {
      target = through_proxy(*context, location);
      mode = Doorbell::kProxy;
      reason = error.what();
    }
  }
}

}  // namespace gdaki::detail
