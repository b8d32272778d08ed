#include "core/detail/queue/connection.hpp"
#include "core/detail/queue/proxy.hpp"
#include "core/detail/verbs/verbs_queue.hpp"

namespace gdaki::detail {
namespace {

class VerbsConnection final : public Connection {
 public:
  VerbsConnection(const Device& device, Location location, const QueueOptions& options)
      : main_(device, location, options, nullptr) {
    if (options.counters) {
      companion_.emplace(device, location, QueueOptions{.depth = options.depth}, &main_);
      companion_->qp().connect(companion_->qp().endpoint(), {});
      companion_->publish(nullptr);
    }
    main_.publish(companion_ ? companion_->handle() : nullptr);
    chore_ = Proxy::add(*context_of(device), [this] {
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
  std::optional<VerbsQueue> companion_;
  std::shared_ptr<void> chore_;
};

}  // namespace

// No doorbell mode changes what a queue does, so a program that asks for one runs here too.
std::unique_ptr<Connection> verbs_connection(const Device& device, Location location,
                                             const QueueOptions& options) {
  return std::make_unique<VerbsConnection>(device, location, options);
}

}  // namespace gdaki::detail
