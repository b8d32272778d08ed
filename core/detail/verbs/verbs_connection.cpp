// The transport `verbs`, on which a CPU thread, the device's proxy, reads the threads' WQEs and posts them
// with ordinary verbs. A connection is one VerbsQueue, and a second one if it has counters.
#include "core/detail/queue/connection.hpp"
#include "core/detail/queue/proxy.hpp"
#include "core/detail/verbs/verbs_queue.hpp"

namespace gdaki::detail {
namespace {

// QueueOptions::doorbell is ignored. The mode does not change what a queue does, so a program that asks for a
// particular mode still runs on this transport.
class VerbsConnection final : public Connection {
 public:
  VerbsConnection(const Device& device, Location location, const QueueOptions& options)
      : main_(device, location, options, /*awaited_queue=*/nullptr) {
    if (options.counters) {
      companion_.emplace(device, location, QueueOptions{.depth = options.depth}, &main_);
      companion_->qp().connect(companion_->qp().endpoint(), ConnectOptions{});
      companion_->write_state(/*companion=*/nullptr);
    }
    main_.write_state(companion_ ? companion_->handle() : nullptr);
    proxy_task_ = Proxy::add_task(*context_of(device), [this] {
      main_.progress();
      if (companion_) companion_->progress();
    });
  }

  Endpoint endpoint() const override { return main_.qp().endpoint(); }
  void connect(const Endpoint& peer, const ConnectOptions& options) override {
    main_.qp().connect(peer, options);
  }
  QueuePair* handle() const override { return main_.handle(); }
  Doorbell doorbell() const override { return Doorbell::kProxy; }
  std::string doorbell_reason() const override { return "a CPU thread posts with plain verbs"; }

 private:
  VerbsQueue main_;
  std::optional<VerbsQueue> companion_;  // The loopback queue that implements gdaki::count().
  // Declared last, so that the task stops before the queues are destroyed.
  std::shared_ptr<void> proxy_task_;
};

}  // namespace

std::unique_ptr<Connection> make_verbs_connection(const Device& device, Location location,
                                                  const QueueOptions& options) {
  return std::make_unique<VerbsConnection>(device, location, options);
}

}  // namespace gdaki::detail
