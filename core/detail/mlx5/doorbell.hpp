#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "core/detail/devices/context.hpp"
#include "core/queue.hpp"

namespace gdaki::detail {

// How the threads of one QP reach the NIC.
struct DoorbellPath {
  DoorbellPath(const std::shared_ptr<Context>& context, Location location, Doorbell wanted);

  Doorbell mode;
  std::string reason = "it was asked for";
  std::shared_ptr<mlx5dv_devx_uar> uar;
  std::shared_ptr<void> target;  // of the threads' stores
};

}  // namespace gdaki::detail
