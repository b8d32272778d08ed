// The fixed properties of the emulated RDMA device, and the codes in which verbs report them. Sysfs, uverbs,
// DEVX and the RDMA CM all take them from here, so that their answers agree.
#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

#include "emu/sim/units.hpp"

namespace verbatim::kernel {

// Mellanox's PCI vendor ID and IEEE OUI.
inline constexpr std::uint16_t kMellanoxPciVendor = 0x15b3;
inline constexpr std::uint32_t kMellanoxOui = 0x02c9;
// The major, minor and subminor version.
inline constexpr std::array<std::uint64_t, 3> kFirmwareVersion{28, 43, 1000};

// The device has one port, whose P_Key table holds only the default partition.
inline constexpr std::uint8_t kPortNumber = 1;
inline constexpr std::uint16_t kDefaultPkey = 0xffff;
// On InfiniBand, ports report the LID of this NIC as that of the subnet manager.
inline constexpr std::uint32_t kSubnetManagerNic = 0;

// Base-2 logarithms of the largest number of objects of each kind.
inline constexpr std::uint32_t kLogMaxQps = 17;
inline constexpr std::uint32_t kLogMaxCqs = 24;
inline constexpr std::uint32_t kLogMaxMkeys = 24;
inline constexpr std::uint32_t kLogMaxSrqs = 23;
inline constexpr std::uint32_t kLogMaxPds = 23;

inline constexpr std::uint32_t kLogPageBytes = 12;
inline constexpr std::uint64_t kPageBytes = std::uint64_t{1} << kLogPageBytes;
// The size of one data segment in a WQE.
inline constexpr std::uint32_t kWqeSegmentBytes = 16;
// A flow label has 20 bits.
inline constexpr std::uint32_t kFlowLabelMask = 0xfffff;
// The emulated NIC has no interrupts, so this number is only reported and checked against.
inline constexpr std::uint32_t kCompletionVectorCount = 16;
// At this rate, a CQE's timestamp counts nanoseconds.
inline constexpr std::uint32_t kCoreClockKhz = 1'000'000;

// Convert between a size in bytes and an ibv_mtu, in which 1 means 256 bytes and 5 means 4096.
constexpr std::uint32_t mtu_code_to_bytes(std::uint32_t code) { return 128U << code; }
constexpr std::uint8_t mtu_bytes_to_code(std::uint32_t bytes) {
  return static_cast<std::uint8_t>(std::bit_width(bytes / 256));
}

constexpr std::uint32_t port_capability_flags(bool is_infiniband) {
  return IBV_PORT_CM_SUP | (is_infiniband ? IBV_PORT_SYS_IMAGE_GUID_SUP : IBV_PORT_IP_BASED_GIDS);
}

// A link speed as the InfiniBand port attributes encode it.
struct PortSpeed {
  // The values of both enums are the codes in ibv_port_attr.
  enum Width : std::uint8_t { k1X = 1, k2X = 16, k4X = 2, k8X = 4 };
  // A lane carries 10, 25, 50 or 100 Gb/s.
  enum LaneSpeed : std::uint8_t { kQdr = 4, kEdr = 32, kHdr = 64, kNdr = 128 };

  int gbps;
  Width width;
  LaneSpeed lane_speed;
  const char* name;
};

// A link may have any rate, but a port can report only these speeds.
inline PortSpeed nearest_port_speed(Rate rate) {
  constexpr std::array<PortSpeed, 8> kSpeeds{{
      {10, PortSpeed::k1X, PortSpeed::kQdr, "1X QDR"},
      {25, PortSpeed::k1X, PortSpeed::kEdr, "1X EDR"},
      {40, PortSpeed::k4X, PortSpeed::kQdr, "4X QDR"},
      {50, PortSpeed::k2X, PortSpeed::kEdr, "2X EDR"},
      {100, PortSpeed::k4X, PortSpeed::kEdr, "4X EDR"},
      {200, PortSpeed::k4X, PortSpeed::kHdr, "4X HDR"},
      {400, PortSpeed::k4X, PortSpeed::kNdr, "4X NDR"},
      {800, PortSpeed::k8X, PortSpeed::kNdr, "8X NDR"},
  }};
  const auto distance = [&](const PortSpeed& speed) {
    return std::abs(speed.gbps * 1e9 - rate.bits_per_second());
  };
  return std::ranges::min(kSpeeds, {}, distance);
}

}  // namespace verbatim::kernel
