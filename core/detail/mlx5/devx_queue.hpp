// A DEVX QP together with its memory and its doorbell. The transport `rc` and reductions in the switches use
// it.
#pragma once

#include "core/buffer.hpp"
#include "core/detail/mlx5/devx_qp.hpp"
#include "core/detail/mlx5/doorbell.hpp"

namespace gdaki::detail {

struct DevxQueue {
  DevxQueue(const Device& device, Location location, const QueueOptions& options, DevxQp::Type type);

  // Writes the QueuePair that the threads will use. `companion` is the loopback queue that implements
  // gdaki::count(), or null for a queue without QueueOptions::counters.
  void write_state(QueuePair* companion) const;

  // The order matters: each member depends on those before it, and so must be destroyed before them.
  QueueMemory memory;
  Registration scratch;  // Covers the word that receives unwanted results of atomics.
  DoorbellMapping doorbell;
  DevxQp qp;
};

}  // namespace gdaki::detail
