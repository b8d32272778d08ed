// The interface behind a Queue. Each transport that uses a NIC implements it.
#pragma once

#include <memory>
#include <string>

#include "core/queue.hpp"

namespace gdaki::detail {

// Each function implements the Queue function of the same name.
class Connection {
 public:
  virtual ~Connection() = default;

  virtual Endpoint endpoint() const = 0;
  virtual void connect(const Endpoint& peer, const ConnectOptions& options) = 0;
  virtual QueuePair* handle() const = 0;
  virtual Doorbell doorbell() const = 0;
  virtual std::string doorbell_reason() const = 0;
};

// The transport `rc`, on which the NIC reads the rings itself.
std::unique_ptr<Connection> make_devx_connection(const Device& device, Location location,
                                                 const QueueOptions& options);
// The transport `verbs`, on which the proxy thread reads the rings and posts with ordinary verbs.
std::unique_ptr<Connection> make_verbs_connection(const Device& device, Location location,
                                                  const QueueOptions& options);

}  // namespace gdaki::detail
