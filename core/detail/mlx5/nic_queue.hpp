// Not public.
#pragma once

#include "core/buffer.hpp"
#include "core/detail/mlx5/devx_qp.hpp"
#include "core/detail/mlx5/doorbell.hpp"

namespace gdaki::detail {

// One DEVX QP with all that it needs. Each member uses those before it, and so is freed first.
struct NicQueue {
  NicQueue(const Device& device, Location location, const QueueOptions& options, DevxQp::Role role);
  void publish(QueuePair* companion) const;

  QueueMemory memory;
  Registration scratch;
  DoorbellPath doorbell;
  DevxQp qp;
};

}  // namespace gdaki::detail
