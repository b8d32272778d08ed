#include "core/detail/mlx5/nic_queue.hpp"

#include <optional>

#include "core/detail/cuda/gpu.hpp"
#include "core/detail/queue/connection.hpp"
#include "core/error.hpp"

namespace gdaki::detail {
namespace {

// PCIe orders the NIC's writes only on their way to one target, and GPUs before Hopper not even then.
bool cqe_may_overtake_data(Location location) {
  return location == Location::kPinned || (location == Location::kGpu && !gpu::current().orders_rdma_writes);
}

Location rings_for(const Device& device, Location wanted) {
  const std::string& refusal = context_of(device)->devx_refusal;
  if (!refusal.empty()) throw Error("cannot build a queue on " + device.name() + " with DEVX: " + refusal);
  return placement(device, wanted);
}

class DevxConnection final : public Connection {
 public:
  DevxConnection(const Device& device, Location location, const QueueOptions& options)
      : main_(device, location, options, DevxQp::Role::kReliable) {
    if (options.counters) {
      const Doorbell mode = main_.doorbell.mode == Doorbell::kProxy ? Doorbell::kProxy : Doorbell::kDirect;
      companion_.emplace(device, location, QueueOptions{options.depth, 0, false, mode},
                         DevxQp::Role::kWaiting);
      companion_->qp.connect(companion_->qp.endpoint(), {});
      companion_->publish(nullptr);
    }
    main_.publish(companion_ ? companion_->memory.handle() : nullptr);
  }

  Endpoint endpoint() const override { return main_.qp.endpoint(); }
  void connect(const Endpoint& peer, const ConnectOptions& options) override {
    main_.qp.connect(peer, options);
  }
  QueuePair* handle() const override { return main_.memory.handle(); }
  Doorbell doorbell() const override { return main_.doorbell.mode; }
  std::string doorbell_reason() const override { return main_.doorbell.reason; }

 private:
  NicQueue main_;
  std::optional<NicQueue> companion_;
};

}  // namespace

NicQueue::NicQueue(const Device& device, Location location, const QueueOptions& options, DevxQp::Role role)
    : memory(rings_for(device, location), options),
      scratch(device, memory.rings, memory.layout.scratch(), sizeof(std::uint64_t)),
      doorbell(context_of(device), location, options.doorbell),
      qp(context_of(device), memory, doorbell.uar->page_id, role) {}

void NicQueue::publish(QueuePair* companion) const {
  const Location location = memory.rings.location();
  QueuePair state = memory.describe();
  if (location == Location::kPinned || doorbell.mode == Doorbell::kProxy) state.traits |= kSystemFences;
  if (doorbell.mode == Doorbell::kBlueFlame) state.traits |= kBlueFlame;
  if (cqe_may_overtake_data(location)) state.traits |= kFlushesGets;
  state.number = big_endian(qp.endpoint().qp << 8);
  state.cq_number = qp.cq_number();
  state.doorbell = static_cast<std::uint64_t*>(doorbell.target.get());
  state.scratch = scratch.local();
  state.companion = companion;
  memory.publish(state);
}

std::unique_ptr<Connection> devx_connection(const Device& device, Location location,
                                            const QueueOptions& options) {
  return std::make_unique<DevxConnection>(device, location, options);
}

}  // namespace gdaki::detail
