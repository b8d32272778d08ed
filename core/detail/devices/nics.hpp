// Finds the machine's RDMA NICs, sorts them from best to worst, and opens them.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/detail/devices/context.hpp"

namespace gdaki::detail {

inline constexpr int kUnknownPciHops = -1;

struct Nic {
  std::string name;
  std::string unusable_reason{};   // Empty if gdaki can use the NIC.
  std::string no_devx_reason{};    // Empty if the NIC has DEVX, which the transport `rc` needs.
  int pci_hops = kUnknownPciHops;  // The distance from the current GPU.
};

// Returns all NICs: first those with DEVX, then the other usable ones, then the unusable ones. Within the
// best of these classes, the NIC nearest to the current GPU comes first.
std::vector<Nic> list_nics();

// Returns the NICs of the best class, in the same order. If no NIC is usable, throws with each NIC's reason.
std::vector<Nic> usable_nics();

// Opens a NIC, and reads its MTU and address. If the NIC is unusable, throws with the reason.
std::shared_ptr<DeviceContext> open_nic(const std::string& name);

}  // namespace gdaki::detail
