// What the device says of itself, in sysfs and through verbs alike.
#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "emu/sim/units.hpp"

namespace verbatim::kernel::uverbs {

inline constexpr std::uint32_t kPciVendor = 0x15b3;
inline constexpr std::uint32_t kIeeeVendor = 0x02c9;
inline constexpr std::array<std::uint64_t, 3> kFirmware{28, 43, 1000};
inline constexpr std::uint32_t kLogMostQps = 17;
inline constexpr std::uint32_t kCompletionVectors = 16;
inline constexpr std::uint32_t kCoreClockKhz = 1'000'000;  // so a timestamp counts nanoseconds

constexpr std::uint32_t port_capabilities(bool infiniband) {
  return IBV_PORT_CM_SUP | (infiniband ? IBV_PORT_SYS_IMAGE_GUID_SUP : IBV_PORT_IP_BASED_GIDS);
}

struct PortSpeed {
  int gbps;
  std::uint8_t width;  // the codes of the InfiniBand port attributes: 1 is 1X, 16 is 2X, 2 is 4X, 4 is 8X
  std::uint8_t speed;  // 4 is 10 Gb/s a lane, 32 is 25, 64 is 50, 128 is 100
  const char* name;
};

// The nearest that a port can report.
inline PortSpeed port_speed(Rate rate) {
  constexpr std::array<PortSpeed, 8> kSpeeds{{{10, 1, 4, "1X QDR"},
                                              {25, 1, 32, "1X EDR"},
                                              {40, 2, 4, "4X QDR"},
                                              {50, 16, 32, "2X EDR"},
                                              {100, 2, 32, "4X EDR"},
                                              {200, 2, 64, "4X HDR"},
                                              {400, 2, 128, "4X NDR"},
                                              {800, 4, 128, "8X NDR"}}};
  return std::ranges::min(kSpeeds, {}, [&](const PortSpeed& speed) {
    return std::abs(speed.gbps * 1e9 - rate.bits_per_second());
  });
}

}  // namespace verbatim::kernel::uverbs
