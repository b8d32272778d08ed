#pragma once

#include <cstdint>
#include <map>

#include "emu/fabric/switch.hpp"
#include "emu/fabric/topology.hpp"
#include "emu/nic/spec.hpp"

namespace verbatim::machine {

struct ClusterSpec {
  fabric::Topology topology;
  fabric::SwitchSpec switches{};
  nic::NicSpec nic{};
  std::map<fabric::HostId, std::uint32_t> mtu_overrides{};
};

}  // namespace verbatim::machine
