// What the device says of itself, in sysfs and through verbs alike.
#pragma once

#include <array>
#include <cstdint>

namespace verbatim::process::uverbs {

inline constexpr std::uint32_t kPciVendor = 0x15b3;
inline constexpr std::uint32_t kIeeeVendor = 0x02c9;
inline constexpr std::array<std::uint64_t, 3> kFirmware{28, 43, 1000};
inline constexpr std::uint32_t kLogMostQps = 17;

}  // namespace verbatim::process::uverbs
