#include "core/detail/mlx5/devx_queue.hpp"

#include <optional>

#include "core/detail/cuda/gpu.hpp"
#include "core/detail/queue/connection.hpp"
#include "core/error.hpp"

namespace gdaki::detail {
namespace {

// PCIe keeps the NIC's writes in order only if they go to the same target, so a CQE in host memory can
// overtake data that goes to the GPU. GPUs before Hopper do not even keep writes to their own memory in
// order.
bool can_cqe_overtake_data(Location ring_location) {
  if (ring_location == Location::kPinned) return true;
  return ring_location == Location::kGpu && !gpu::current_device().orders_rdma_writes;
}

// Returns where the rings will be. Throws if the device has no DEVX.
Location devx_ring_location(const Device& device, Location wanted) {
  const DeviceContext& context = *context_of(device);
  if (!context.has_devx())
    throw Error("cannot build a queue on " + device.name() + " with DEVX: " + context.no_devx_reason);
  return registrable_location(device, wanted);
}

// The transport `rc`, on which the NIC itself reads the WQEs that the threads write.
class DevxConnection final : public Connection {
 public:
  DevxConnection(const Device& device, Location location, const QueueOptions& options)
      : main_(device, location, options, DevxQp::Type::kRc) {
    if (options.counters) {
      // The companion never uses BlueFlame, which would need another doorbell page.
      const Doorbell doorbell =
          main_.doorbell.mode == Doorbell::kProxy ? Doorbell::kProxy : Doorbell::kDirect;
      companion_.emplace(device, location, QueueOptions{.depth = options.depth, .doorbell = doorbell},
                         DevxQp::Type::kRcWithWait);
      companion_->qp.connect(companion_->qp.endpoint(), ConnectOptions{});
      companion_->write_state(/*companion=*/nullptr);
    }
    main_.write_state(companion_ ? companion_->memory.handle() : nullptr);
  }

  Endpoint endpoint() const override { return main_.qp.endpoint(); }
  void connect(const Endpoint& peer, const ConnectOptions& options) override {
    main_.qp.connect(peer, options);
  }
  QueuePair* handle() const override { return main_.memory.handle(); }
  Doorbell doorbell() const override { return main_.doorbell.mode; }
  std::string doorbell_reason() const override { return main_.doorbell.reason; }

 private:
  DevxQueue main_;
  std::optional<DevxQueue> companion_;  // The loopback queue that implements gdaki::count().
};

}  // namespace

DevxQueue::DevxQueue(const Device& device, Location location, const QueueOptions& options, DevxQp::Type type)
    : memory(devx_ring_location(device, location), options),
      scratch(device, memory.rings, memory.layout.scratch_offset(), sizeof(std::uint64_t)),
      doorbell(context_of(device), location, options.doorbell),
      qp(context_of(device), memory, doorbell.uar->page_id, type) {}

void DevxQueue::write_state(QueuePair* companion) const {
  const Location ring_location = memory.rings.location();
  QueuePair state = memory.initial_state();
  if (ring_location == Location::kPinned || doorbell.mode == Doorbell::kProxy)
    state.flags |= kNeedsSystemFences;
  if (doorbell.mode == Doorbell::kBlueFlame) state.flags |= kUsesBlueFlame;
  if (can_cqe_overtake_data(ring_location)) state.flags |= kNeedsDumpAfterRead;
  state.shifted_qp_number = big_endian(qp.endpoint().qp << 8);
  state.cq_number = qp.send_cq_number();
  state.doorbell = static_cast<std::uint64_t*>(doorbell.address.get());
  state.scratch = scratch.local();
  state.companion = companion;
  memory.write_state(state);
}

std::unique_ptr<Connection> make_devx_connection(const Device& device, Location location,
                                                 const QueueOptions& options) {
  return std::make_unique<DevxConnection>(device, location, options);
}

}  // namespace gdaki::detail
