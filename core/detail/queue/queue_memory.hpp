// Allocates and initializes the two pieces of memory that every queue has, on any transport: the rings, which
// a NIC accesses, and the state, which only the queue's threads access. QueueLayout describes their contents.
#pragma once

#include "core/detail/memory/memory_block.hpp"
#include "core/queue.hpp"
#include "device/detail/queue_layout.hpp"

namespace gdaki::detail {

struct QueueMemory {
  // Throws if a depth in `options` is invalid.
  QueueMemory(Location ring_location, const QueueOptions& options);

  // Returns a QueuePair with the fields that depend only on this memory. The transport fills in the other
  // fields, and passes the result to write_state().
  QueuePair initial_state() const { return make_queue_pair(layout, rings.data(), state.data()); }
  // Copies `qp`, and the state of its receive queue, to the memory where the threads will use them.
  void write_state(const QueuePair& qp) const;
  QueuePair* handle() const { return pointer_at<QueuePair>(state.data()); }

  QueueLayout layout;
  MemoryBlock rings;
  MemoryBlock state;
};

}  // namespace gdaki::detail
