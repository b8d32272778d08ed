// Describes the network interface (netdev) that belongs to each emulated NIC. Sysfs shows it, and so do the
// preloaded library's answers to getifaddrs and netlink.
#pragma once

#include <cstdint>

#include "emu/machine/cluster.hpp"
#include "emu/protocol/protocol.hpp"

namespace verbatim::kernel {

// `nic_index` counts within the host.
protocol::Interface describe_interface(machine::Cluster& cluster, std::uint32_t host,
                                       std::uint32_t nic_index);

}  // namespace verbatim::kernel
