// What is behind a Queue. Not public.
#pragma once

#include <memory>
#include <string>

#include "core/queue.hpp"

namespace gdaki::detail {

class Connection {
 public:
  virtual ~Connection() = default;

  virtual Endpoint endpoint() const = 0;
  virtual void connect(const Endpoint& peer, const ConnectOptions& options) = 0;
  virtual QueuePair* handle() const = 0;
  virtual Doorbell doorbell() const = 0;
  virtual std::string doorbell_reason() const = 0;
};

// The NIC reads the rings itself.
std::unique_ptr<Connection> devx_connection(const Device& device, Location location,
                                            const QueueOptions& options);
// The proxy reads them, and posts with plain verbs.
std::unique_ptr<Connection> verbs_connection(const Device& device, Location location,
                                             const QueueOptions& options);

}  // namespace gdaki::detail
