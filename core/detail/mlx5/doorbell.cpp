#include "core/detail/mlx5/doorbell.hpp"

#include "core/detail/cuda/gpu.hpp"
#include "core/detail/devices/rdma_errors.hpp"
#include "core/detail/memory/memory_block.hpp"
#include "core/detail/queue/proxy.hpp"
#include "device/detail/host_platform.hpp"

namespace gdaki::detail {
namespace {

constexpr std::size_t kDoorbellBytes = sizeof(std::uint64_t);
constexpr std::size_t kBlueFlameBytes = kSegmentsPerSendSlot * sizeof(WqeSegment);

// Returns the address of the doorbell register that all direct queues of the device share.
std::shared_ptr<void> map_direct_doorbell(DeviceContext& context, Location ring_location) {
  if (ring_location == Location::kHost) return {context.uar, context.uar->reg_addr};
  const std::scoped_lock lock(context.mutex);
  if (!context.gpu_doorbell) context.gpu_doorbell = gpu::map_doorbell(context.uar->reg_addr, kDoorbellBytes);
  return context.gpu_doorbell;
}

// Returns the address of a word in pinned memory. The proxy thread forwards each new value of that word to
// the NIC.
std::shared_ptr<void> make_proxy_doorbell(DeviceContext& context, Location ring_location) {
  if (ring_location == Location::kHost)
    throw Error("the proxy doorbell is only for kernels, but host threads drive this queue");
  const MemoryBlock word(Location::kPinned, kDoorbellBytes);
  // The proxy detects a doorbell by a change of the word. The word contains the low 16 bits of the number of
  // WQEs posted, and a ring has fewer than 2^16 slots, so a doorbell with new WQEs always changes it.
  const auto forward = [word, uar = context.uar, last_forwarded = std::uint64_t{0}]() mutable {
    using Host = Platform<Sharing::kGpu>;
    // Orders the kernel's doorbell record, which precedes this word, before the store to the NIC.
    const std::uint64_t value = Host::acquire(reinterpret_cast<const std::uint64_t*>(word.data()));
    if (value == last_forwarded) return;
    last_forwarded = value;
    Host::ring(static_cast<std::uint64_t*>(uar->reg_addr), {static_cast<std::uint32_t>(value)},
               {static_cast<std::uint32_t>(value >> 32)});
  };
  return {Proxy::add_task(context, forward), word.data()};
}

}  // namespace

DoorbellMapping::DoorbellMapping(const std::shared_ptr<DeviceContext>& context, Location ring_location,
                                 Doorbell wanted)
    : mode(wanted), uar(context->uar) {
  const bool is_for_host = ring_location == Location::kHost;
  switch (wanted) {
    case Doorbell::kDirect: address = map_direct_doorbell(*context, ring_location); break;
    case Doorbell::kProxy: address = make_proxy_doorbell(*context, ring_location); break;
    case Doorbell::kBlueFlame:
      // Each queue gets its own page, because the WQE copies of two queues must not interleave.
      uar = own_or_throw(mlx5dv_devx_alloc_uar(context->verbs.get(), MLX5DV_UAR_ALLOC_TYPE_BF),
                         mlx5dv_devx_free_uar,
                         "allocate a BlueFlame page (the machine must map it write-combining)", context);
      address = is_for_host ? std::shared_ptr<void>(uar, uar->reg_addr)
                            : gpu::map_doorbell(uar->reg_addr, kBlueFlameBytes);
      break;
    case Doorbell::kAuto:
      try {
        address = map_direct_doorbell(*context, ring_location);
        mode = Doorbell::kDirect;
        reason = is_for_host ? "host threads reach the NIC" : "the GPU reaches the NIC";
      } catch (const Error& error) {
        address = make_proxy_doorbell(*context, ring_location);
        mode = Doorbell::kProxy;
        reason = error.what();
      }
      break;
  }
}

}  // namespace gdaki::detail
