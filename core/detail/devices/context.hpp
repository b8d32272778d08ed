// What the objects of one device share. Not public.
#pragma once

#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>

#include <memory>
#include <mutex>
#include <optional>
#include <string>

namespace gdaki::detail {

class Proxy;
class Regions;

// How the NIC reaches GPU memory.
struct GpuAccess {
  enum class Way : std::uint8_t { kDmaBuf, kPeerMemory, kStaged };  // in order of preference
  Way way = Way::kDmaBuf;
  std::string passed_over{};  // the better ones, with their refusals
};

struct Context {
  static constexpr std::uint8_t kPort = 1;

  std::shared_ptr<ibv_context> verbs;
  std::shared_ptr<ibv_pd> pd;
  ibv_device_attr limits{};
  ibv_mtu mtu = IBV_MTU_1024;
  ibv_gid_entry gid{};
  std::uint16_t lid = 0;           // 0 but on InfiniBand
  std::shared_ptr<Regions> iwarp;  // only on iWARP, whose `gid` is then its IP address

  std::string devx_refusal;              // if this is not empty, the next two are missing
  std::shared_ptr<mlx5dv_devx_uar> uar;  // a non-cached page, on which threads need no lock to ring
  std::uint32_t pd_number = 0;

  // Made on first use, under the mutex.
  std::optional<GpuAccess> gpu_access;
  std::shared_ptr<void> gpu_doorbell;
  std::weak_ptr<Proxy> proxy;
  std::mutex mutex;
};

}  // namespace gdaki::detail
