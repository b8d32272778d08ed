#include "core/queue.hpp"

#include "core/detail/group/transport_choice.hpp"
#include "core/detail/queue/connection.hpp"

namespace gdaki {

Queue::Queue(const Device& device, Location location, const QueueOptions& options)
    : Queue(device, location, options, detail::choose_queue_transport(device)) {}

// `transport` is kRc or kVerbs, and both use an RC QP. With kRc, gdaki builds the QP with DEVX, and the NIC
// reads the WQEs that the threads write. With kVerbs, a CPU thread reads those WQEs and posts them with
// verbs.
Queue::Queue(const Device& device, Location location, const QueueOptions& options, Transport transport)
    : transport_(transport),
      connection_(transport == Transport::kRc ? detail::make_devx_connection(device, location, options)
                                              : detail::make_verbs_connection(device, location, options)) {}

Queue::Queue(Queue&&) noexcept = default;
Queue& Queue::operator=(Queue&&) noexcept = default;
Queue::~Queue() = default;

Endpoint Queue::endpoint() const { return connection_->endpoint(); }
void Queue::connect(const Endpoint& peer, const ConnectOptions& options) {
  connection_->connect(peer, options);
}
QueuePair* Queue::handle() const { return connection_->handle(); }
Doorbell Queue::doorbell() const { return connection_->doorbell(); }
std::string Queue::doorbell_reason() const { return connection_->doorbell_reason(); }

}  // namespace gdaki
