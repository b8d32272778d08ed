// The GPUs and NICs of a host, and how PCIe and NVLink connect them. Across the cluster, GPUs and NICs are
// numbered host by host. A GPU's number is its rank, and a NIC's number is its address in the fabric.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "emu/sim/units.hpp"

namespace verbatim::machine {

inline constexpr std::uint32_t kMaxDevicesPerHost = 16;  // the limit for both GPUs and NICs

// The defaults describe an H100, which has 18 links of 25 GB/s in each direction. The two times are
// estimates, chosen so that an access to a peer GPU's memory takes 0.8 us.
struct NvlinkSpec {
  Rate rate = Rate::gbps(3600);
  Time delay = 100ns;
  Time switch_latency = 130ns;
};

struct HostSpec {
  std::uint32_t gpus = 1;
  std::uint32_t nics = 1;
  bool gpu_doorbell = true;  // whether a GPU may map a NIC's doorbell page
  bool gpu_memory = true;    // whether a NIC may register GPU memory by its address
  bool peer_access = true;   // whether a GPU may use another's memory
  bool dma_buf = false;      // whether a GPU exports its memory, which a NIC may then register
  std::optional<NvlinkSpec> nvlink = NvlinkSpec{};  // empty if the host has no NVLink

  // The devices are spread evenly over PCIe switches, so that each switch has at least one GPU and one NIC.
  // These functions take and return indexes within the host.
  std::uint32_t pcie_switches() const { return std::min(gpus, nics); }
  std::uint32_t switch_of_gpu(std::uint32_t gpu) const { return gpu * pcie_switches() / gpus; }
  std::uint32_t switch_of_nic(std::uint32_t nic) const { return nic * pcie_switches() / nics; }
  // The lowest index of a GPU, or of a NIC, on a switch. Given the index after the last switch, these two
  // return the number of GPUs or NICs.
  std::uint32_t first_gpu_on(std::uint32_t pcie_switch) const {
    return (pcie_switch * gpus + pcie_switches() - 1) / pcie_switches();
  }
  std::uint32_t first_nic_on(std::uint32_t pcie_switch) const {
    return (pcie_switch * nics + pcie_switches() - 1) / pcie_switches();
  }

  // Each switch has consecutive PCI bus numbers, and the first switch starts at kFirstBus, which is
  // arbitrary. There is one for its upstream port, one for its downstream ports, and then pairs of one for a
  // GPU and one for a NIC. A switch has only one GPU or only one NIC, so some go unused.
  static constexpr std::uint32_t kFirstBus = 0x88;
  static constexpr std::uint32_t kPortBuses = 2;
  static constexpr std::uint32_t kBusesPerPair = 2;
  std::uint32_t bus_of_switch(std::uint32_t pcie_switch) const {
    const std::uint32_t earlier_pairs = std::max(first_gpu_on(pcie_switch), first_nic_on(pcie_switch));
    return kFirstBus + kPortBuses * pcie_switch + kBusesPerPair * earlier_pairs;
  }
  std::uint32_t bus_of_gpu(std::uint32_t gpu) const {
    const std::uint32_t pcie_switch = switch_of_gpu(gpu);
    return bus_of_switch(pcie_switch) + kPortBuses + kBusesPerPair * (gpu - first_gpu_on(pcie_switch));
  }
  std::uint32_t bus_of_nic(std::uint32_t nic) const {
    const std::uint32_t pcie_switch = switch_of_nic(nic);
    return bus_of_switch(pcie_switch) + kPortBuses + kBusesPerPair * (nic - first_nic_on(pcie_switch)) + 1;
  }

  // Returns the first NIC on the same PCIe switch as the rank's GPU. Both numbers are cluster-wide.
  std::uint32_t nic_of_rank(std::uint32_t rank) const {
    const std::uint32_t host = rank / gpus;
    return host * nics + first_nic_on(switch_of_gpu(rank % gpus));
  }
  // Returns the rank of the first GPU on the same PCIe switch as the NIC. Both numbers are cluster-wide.
  std::uint32_t rank_of_nic(std::uint32_t nic) const {
    const std::uint32_t host = nic / nics;
    return host * gpus + first_gpu_on(switch_of_nic(nic % nics));
  }
};

}  // namespace verbatim::machine
