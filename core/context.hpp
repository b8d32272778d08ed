// What the objects of one device share. Not public.
#pragma once

#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>

#include <memory>
#include <mutex>

namespace gdaki::detail {

class Proxy;

struct Context {
  static constexpr std::uint8_t kPort = 1;

  std::shared_ptr<ibv_context> verbs;
  std::shared_ptr<ibv_pd> pd;
  std::shared_ptr<mlx5dv_devx_uar> uar;  // a non-cached page, on which threads need no lock to ring
  std::uint32_t pd_number = 0;
  ibv_mtu mtu = IBV_MTU_1024;
  ibv_gid_entry gid{};
  std::uint16_t lid = 0;  // 0 on RoCE

  // Made on first use, under the mutex.
  std::shared_ptr<void> gpu_doorbell;
  std::weak_ptr<Proxy> proxy;
  std::mutex mutex;
};

}  // namespace gdaki::detail
