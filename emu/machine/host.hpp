// What each host holds, and how that is wired. GPUs and NICs are numbered across the cluster, host by host: a
// GPU's number is its rank's, and a NIC's is its address in the fabric.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "emu/sim/units.hpp"

namespace verbatim::machine {

inline constexpr std::uint32_t kMostDevices = 16;  // of each kind, in one host

// An H100 has 18 links of 25 GB/s each way. The times are estimates, which make a peer's memory 0.8 us away.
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
  std::optional<NvlinkSpec> nvlink = NvlinkSpec{};

  // The devices are spread evenly over PCIe switches, so that each has at least one of each kind. All indexes
  // here are within the host.
  std::uint32_t pcie_switches() const { return std::min(gpus, nics); }
  std::uint32_t switch_of_gpu(std::uint32_t gpu) const { return gpu * pcie_switches() / gpus; }
  std::uint32_t switch_of_nic(std::uint32_t nic) const { return nic * pcie_switches() / nics; }
  // The first of each kind on a switch, or the count of them all for the switch after the last.
  std::uint32_t first_gpu_on(std::uint32_t pcie_switch) const {
    return (pcie_switch * gpus + pcie_switches() - 1) / pcie_switches();
  }
  std::uint32_t first_nic_on(std::uint32_t pcie_switch) const {
    return (pcie_switch * nics + pcie_switches() - 1) / pcie_switches();
  }

  // A switch's PCI buses follow each other: that of its upstream port, that of its downstream ports, and its
  // GPUs' and NICs' in turn. Of one kind it has only one.
  std::uint32_t bus_of_switch(std::uint32_t pcie_switch) const {
    return 0x88 + 2 * pcie_switch + 2 * std::max(first_gpu_on(pcie_switch), first_nic_on(pcie_switch));
  }
  std::uint32_t bus_of_gpu(std::uint32_t gpu) const {
    return bus_of_switch(switch_of_gpu(gpu)) + 2 + 2 * (gpu - first_gpu_on(switch_of_gpu(gpu)));
  }
  std::uint32_t bus_of_nic(std::uint32_t nic) const {
    return bus_of_switch(switch_of_nic(nic)) + 3 + 2 * (nic - first_nic_on(switch_of_nic(nic)));
  }

  // The first NIC on the switch of a rank's GPU, by its number in the cluster.
  std::uint32_t nic_of_rank(std::uint32_t rank) const {
    return rank / gpus * nics + first_nic_on(switch_of_gpu(rank % gpus));
  }
  // The other way round.
  std::uint32_t rank_of_nic(std::uint32_t nic) const {
    return nic / nics * gpus + first_gpu_on(switch_of_nic(nic % nics));
  }
};

}  // namespace verbatim::machine
