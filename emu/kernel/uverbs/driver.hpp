// The state of the emulated mlx5 driver that the open devices of all processes share.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <memory>
#include <optional>

#include "emu/machine/cluster.hpp"

namespace verbatim::kernel::uverbs {

struct XrcDomain;

// Processes share an XRC domain by passing the same file to ibv_open_xrcd on the same NIC.
struct XrcDomainKey {
  fabric::HostId nic;  // the NIC's number in the cluster
  dev_t file_system;
  ino_t inode;

  auto operator<=>(const XrcDomainKey&) const = default;
};

struct Driver {
  machine::Cluster& cluster;
  std::map<XrcDomainKey, std::weak_ptr<XrcDomain>> xrc_domains{};
  // The time of day at which the run began. Set only under `--clock simulated`.
  std::optional<std::chrono::nanoseconds> simulated_epoch{};
};

}  // namespace verbatim::kernel::uverbs
