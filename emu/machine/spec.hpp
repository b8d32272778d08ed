// Describes all the hardware of a cluster. The scenario reader fills this in, and Cluster builds the models.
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
  // By host: the port MTU of each host whose MTU differs from `nic.mtu`.
  std::map<std::uint32_t, std::uint32_t> mtu_overrides{};
  HostSpec host{};
  bool hostile = false;  // add random delays that real hardware is allowed to have
  // For each NIC that a QEMU guest replaces, the path of the socket that carries the guest's frames.
  std::map<fabric::HostId, std::string> guest_sockets{};

  // The topology counts each NIC as a host, whereas this counts machines.
  std::uint32_t hosts() const { return topology.hosts / host.nics; }
  std::uint32_t ranks() const { return hosts() * host.gpus; }
};

}  // namespace verbatim::machine
