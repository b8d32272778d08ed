#pragma once

#include <cstdint>
#include <memory>

#include "emu/fabric/packet.hpp"
#include "emu/nic/congestion_control.hpp"
#include "emu/nic/profile.hpp"

namespace verbatim::nic {

struct NicSpec {
  Profile profile = kProfiles.front();
  std::uint32_t mtu = fabric::kLargestMtu;
  std::shared_ptr<const CongestionControl> congestion_control{};  // null for none
  fabric::LinkLayer link_layer = fabric::LinkLayer::kEthernet;
};

}  // namespace verbatim::nic
