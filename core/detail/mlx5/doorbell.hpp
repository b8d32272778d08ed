// Chooses a DEVX queue's doorbell mode, and sets up the address to which the queue's threads store to ring.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "core/detail/devices/context.hpp"
#include "core/queue.hpp"

namespace gdaki::detail {

struct DoorbellMapping {
  // Throws if the mode `wanted` is not possible. kAuto falls back from kDirect to kProxy.
  DoorbellMapping(const std::shared_ptr<DeviceContext>& context, Location ring_location, Doorbell wanted);

  Doorbell mode;                            // Never kAuto.
  std::string reason = "it was asked for";  // Why this mode is in use.
  std::shared_ptr<mlx5dv_devx_uar> uar;     // The NIC's doorbell page for this queue.
  std::shared_ptr<void> address;            // The NIC's register, or with kProxy a word in host memory.
};

}  // namespace gdaki::detail
