#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "emu/fabric/switches/switch.hpp"
#include "emu/fabric/topology/topology.hpp"
#include "emu/machine/host.hpp"
#include "emu/nic/spec.hpp"

namespace verbatim::machine {

struct ClusterSpec {
  fabric::Topology topology;
  fabric::SwitchSpec switches{};
  nic::NicSpec nic{};
  std::map<std::uint32_t, std::uint32_t> mtu_overrides{};  // by host
  HostSpec host{};
  bool hostile = false;                             // timing is adverse, but legal
  std::map<fabric::HostId, std::string> sockets{};  // QEMU's, by the NIC whose place its guest takes

  std::uint32_t hosts() const { return topology.hosts / host.nics; }
  std::uint32_t ranks() const { return hosts() * host.gpus; }
};

}  // namespace verbatim::machine
