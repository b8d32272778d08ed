// The syndrome byte of the ACK extended transport header.
#pragma once

#include <cstdint>

namespace verbatim::nic::aeth {

inline constexpr std::uint8_t kAck = 0x1f;     // with no end-to-end credits
inline constexpr std::uint8_t kRnrNak = 0x20;  // plus the timer's code
inline constexpr std::uint8_t kNakSequence = 0x60;
inline constexpr std::uint8_t kNakInvalidRequest = 0x61;
inline constexpr std::uint8_t kNakRemoteAccess = 0x62;
inline constexpr std::uint8_t kNakRemoteOperation = 0x63;

}  // namespace verbatim::nic::aeth
