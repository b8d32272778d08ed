// Allocates and initializes the two pieces of memory that every queue has, on any transport. QueueLayout
// describes their contents.
#pragma once

#include "core/detail/memory/memory.hpp"
#include "core/queue.hpp"
#include "device/detail/format.hpp"

namespace gdaki::detail {

struct QueueMemory {
  // Throws if a depth in `options` is invalid.
  QueueMemory(Location ring_location, const QueueOptions& options);

  // Returns a QueuePair with the fields that depend only on this memory. The transport fills in the other
  // fields, and passes the result to write_state().
  QueuePair initial_state() const { return describe_queue(layout, rings.data(), state.data()); }
  // Copies `qp`, and the state of its receive queue, to the memory where the threads will use them.
  void write_state(const QueuePair& qp) const;
  QueuePair* handle() const { return pointer_at<QueuePair>(state.data()); }

  QueueLayout layout;
  Block rings;
  Block state;
};

}  // namespace gdaki::detail
