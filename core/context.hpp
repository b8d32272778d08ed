// What the objects of one device share. Not public.
#pragma once

#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>

#include <array>
#include <memory>
#include <mutex>

#include "core/device.hpp"
#include "core/memory.hpp"

namespace gdaki::detail {

struct Context {
  static constexpr std::uint8_t kPort = 1;

  Memory& memory(Location location);
  std::uint64_t* doorbell(Location location);

  std::shared_ptr<ibv_context> verbs;
  std::shared_ptr<ibv_pd> pd;
  std::shared_ptr<mlx5dv_devx_uar> uar;
  std::uint32_t pd_number = 0;
  ibv_mtu mtu = IBV_MTU_1024;
  ibv_gid_entry gid{};

  // Both by Location, and made on first use.
  std::array<std::unique_ptr<Memory>, 2> memories;
  std::array<std::shared_ptr<std::uint64_t>, 2> doorbells;
  std::recursive_mutex mutex;
};

}  // namespace gdaki::detail
