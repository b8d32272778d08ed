// The state behind a Device, which all queues and registrations of that NIC share.
#pragma once

#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>

#include <array>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

namespace gdaki::detail {

class Proxy;
class RegionTable;

using Gid = std::array<std::uint8_t, 16>;

// How the NIC accesses GPU memory.
struct GpuAccess {
  // The methods, in order of preference.
  enum class Method : std::uint8_t {
    kDmaBuf,
    kPeerMemory,  // The kernel module nvidia-peermem.
    kStaged,      // The NIC cannot access GPU memory, so gdaki uses pinned host memory instead.
  };
  Method method = Method::kDmaBuf;
  std::string rejected_methods{};  // Lists each better method with the reason why it failed.
};

struct DeviceContext {
  static constexpr std::uint8_t kPort = 1;

  bool has_devx() const { return no_devx_reason.empty(); }
  bool is_infiniband() const { return lid != 0; }
  bool is_iwarp() const { return iwarp_regions != nullptr; }

  std::shared_ptr<ibv_context> verbs;
  std::shared_ptr<ibv_pd> pd;
  ibv_device_attr limits{};
  ibv_mtu mtu = IBV_MTU_1024;
  ibv_gid_entry gid{};                         // On iWARP this holds the device's IP address.
  std::uint16_t lid = 0;                       // Nonzero only on InfiniBand.
  std::shared_ptr<RegionTable> iwarp_regions;  // Present only on iWARP.

  // Why DEVX is unavailable. The next two members are set only if this reason is empty.
  std::string no_devx_reason;
  std::shared_ptr<mlx5dv_devx_uar> uar;  // A non-cached doorbell page, which threads can ring without a lock.
  std::uint32_t pd_number = 0;

  // These members are set on first use, while holding `mutex`.
  std::optional<GpuAccess> gpu_access;
  std::shared_ptr<void> gpu_doorbell;  // The doorbell of `uar`, mapped into the GPU.
  std::weak_ptr<Proxy> proxy;
  std::mutex mutex;
};

// Verbs encode an MTU as log2(bytes / 128).
inline constexpr std::uint32_t kMtuUnitBytes = 128;
constexpr std::uint32_t mtu_in_bytes(ibv_mtu mtu) { return kMtuUnitBytes << mtu; }

}  // namespace gdaki::detail
