#pragma once

#include <cstdint>
#include <memory>

#include "emu/fabric/packet/packet.hpp"
#include "emu/nic/congestion/congestion_control.hpp"
#include "emu/nic/profile.hpp"

namespace verbatim::nic {

template <std::size_t Size>
constexpr std::array<std::uint8_t, Size> usual_priorities(unsigned shift) {
  std::array<std::uint8_t, Size> map{};
  for (std::size_t at = 0; at < Size; ++at) map[at] = (at >> shift) % fabric::kPriorities;
  return map;
}

struct NicSpec {
  Profile profile = kProfiles.front();
  std::uint32_t mtu = fabric::kLargestMtu;
  std::shared_ptr<const CongestionControl> congestion_control{};  // null for none
  fabric::LinkLayer link_layer = fabric::LinkLayer::kEthernet;
  bool on_nvlink = false;
  std::uint8_t lossless = 0xff;  // the priorities that it pauses, or on InfiniBand the lanes
  std::array<std::uint8_t, 64> dscp_priorities = usual_priorities<64>(3);
  std::array<std::uint8_t, 16> service_lanes = usual_priorities<16>(0);

  // These three are for RC and XRC.
  bool out_of_order = false;  // the fabric may reorder their packets
  bool selective_repeat = false;
  Time reorder_timeout = 100us;  // for which a missing packet may be only late
};

}  // namespace verbatim::nic
