#include "core/queue.hpp"

#include <optional>

#include "core/buffer.hpp"
#include "core/devx_qp.hpp"
#include "core/doorbell.hpp"
#include "core/gpu.hpp"

namespace gdaki {
namespace {

// PCIe orders the NIC's writes only on their way to one target, and GPUs before Hopper not even then.
bool cqe_may_overtake_data(Location location) {
  return location == Location::kPinned ||
         (location == Location::kGpu && !detail::gpu::current().orders_rdma_writes);
}

// One QP with all that it needs. Each member uses those before it, and so is freed first.
struct Half {
  Half(const Device& device, const std::shared_ptr<detail::Context>& context, Location location,
       const QueueOptions& options, bool waits)
      : memory(location, options),
        scratch(device, memory.rings.data() + memory.layout.scratch(), sizeof(std::uint64_t)),
        doorbell(context, location, options.doorbell),
        qp(context, memory, doorbell.uar->page_id, waits) {}

  void publish(Location location, QueuePair* companion) const {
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

  detail::QueueMemory memory;
  Registration scratch;
  detail::DoorbellPath doorbell;
  detail::DevxQp qp;
};

}  // namespace

struct Queue::Parts {
  Parts(const Device& device, Location location, const QueueOptions& options)
      : main(device, device.context_, location, options, false) {
    if (options.counters) {
      const Doorbell mode = main.doorbell.mode == Doorbell::kProxy ? Doorbell::kProxy : Doorbell::kDirect;
      companion.emplace(device, device.context_, location, QueueOptions{options.depth, 0, false, mode}, true);
      companion->qp.connect(companion->qp.endpoint(), {});
      companion->publish(location, nullptr);
    }
    main.publish(location, companion ? companion->memory.handle() : nullptr);
  }

  Half main;
  std::optional<Half> companion;
};

Queue::Queue(const Device& device, Location location, const QueueOptions& options)
    : parts_(std::make_unique<Parts>(device, location, options)) {}
Queue::Queue(Queue&&) noexcept = default;
Queue& Queue::operator=(Queue&&) noexcept = default;
Queue::~Queue() = default;

Endpoint Queue::endpoint() const { return parts_->main.qp.endpoint(); }
void Queue::connect(const Endpoint& peer, const ConnectOptions& options) {
  parts_->main.qp.connect(peer, options);
}
QueuePair* Queue::handle() const { return parts_->main.memory.handle(); }
Doorbell Queue::doorbell() const { return parts_->main.doorbell.mode; }
std::string Queue::doorbell_reason() const { return parts_->main.doorbell.reason; }

}  // namespace gdaki
