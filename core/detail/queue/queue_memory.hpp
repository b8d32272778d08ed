#pragma once

#include "core/detail/memory/memory.hpp"
#include "core/queue.hpp"
#include "device/detail/format.hpp"

namespace gdaki::detail {

// The rings and the state of one queue, whatever its transport.
struct QueueMemory {
  QueueMemory(Location location, const QueueOptions& options);

  // To be completed by the transport, and then published.
  QueuePair describe() const { return describe_queue(layout, rings.data(), state.data()); }
  void publish(const QueuePair& qp) const;
  QueuePair* handle() const { return place<QueuePair>(state.data(), 0); }

  QueueLayout layout;
  Block rings;
  Block state;
};

}  // namespace gdaki::detail
