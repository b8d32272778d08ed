// The settings of a NIC.
#pragma once

#include <cstdint>
#include <memory>

#include "emu/fabric/packet/opcode.hpp"
#include "emu/nic/congestion/congestion_control.hpp"
#include "emu/nic/profile.hpp"

namespace verbatim::nic {

// A table that gives each run of `values_per_priority` values the next priority, and wraps after the last.
template <std::size_t Size>
constexpr std::array<std::uint8_t, Size> default_priority_table(unsigned values_per_priority) {
  std::array<std::uint8_t, Size> table{};
  for (std::size_t value = 0; value < Size; ++value)
    table[value] = value / values_per_priority % fabric::kPriorities;
  return table;
}

struct NicSpec {
  Profile profile = kProfiles.front();
  std::uint32_t mtu = fabric::kMaxMtu;
  std::shared_ptr<const CongestionControl> congestion_control{};  // null for none
  fabric::LinkLayer link_layer = fabric::LinkLayer::kEthernet;
  bool on_nvlink = false;  // it stands for a GPU's NVLink port; see fabric::Kind::connects_gpus
  // The priorities that the NIC pauses instead of dropping, one bit for each.
  std::uint8_t lossless_priorities = fabric::kAllPriorities;
  std::array<std::uint8_t, 64> dscp_priorities = default_priority_table<64>(8);           // by DSCP
  std::array<std::uint8_t, 16> service_level_priorities = default_priority_table<16>(1);  // by service level

  // These three apply to RC and XRC.
  bool out_of_order = false;      // the fabric may reorder their packets
  bool selective_repeat = false;  // only lost packets are sent again, instead of go-back-N
  Time reorder_timeout = 100us;   // after this, a missing packet counts as lost and not as late
};

}  // namespace verbatim::nic
