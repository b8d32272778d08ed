#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <tuple>

#include "emu/machine/cluster.hpp"

namespace verbatim::kernel::uverbs {

struct XrcDomain;

// What the open devices of all processes share.
struct Driver {
  machine::Cluster& cluster;
  // By NIC, and by the file with which processes name one.
  std::map<std::tuple<fabric::HostId, dev_t, ino_t>, std::weak_ptr<XrcDomain>> xrc_domains{};
  // The time of day at which the run began, if the programs' clocks are simulated.
  std::optional<std::chrono::nanoseconds> epoch{};
};

}  // namespace verbatim::kernel::uverbs
