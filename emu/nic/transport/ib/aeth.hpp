// The syndrome byte of the ACK extended transport header (AETH): InfiniBand specification, volume 1, section
// 9.7.5.2. Responders also use it to say how the checks of a request ended.
#pragma once

#include <cstdint>

#include "emu/sim/units.hpp"

namespace verbatim::nic::aeth {

using Syndrome = std::uint8_t;

// Lower values are ACKs with end-to-end credits, which mlx5 does not use.
inline constexpr Syndrome kAck = 0x1f;
inline constexpr Syndrome kRnrNak = 0x20;  // receiver not ready; the low five bits are a timer code
inline constexpr Syndrome kNakSequence = 0x60;
inline constexpr Syndrome kNakInvalidRequest = 0x61;
inline constexpr Syndrome kNakRemoteAccess = 0x62;
inline constexpr Syndrome kNakRemoteOperation = 0x63;

inline constexpr Syndrome kValueMask = 0x1f;
constexpr bool is_ack(Syndrome syndrome) { return syndrome <= kAck; }
constexpr bool is_rnr_nak(Syndrome syndrome) { return (syndrome & ~kValueMask) == kRnrNak; }
// Such a NAK puts both QPs in the error state.
constexpr bool is_fatal(Syndrome syndrome) { return syndrome >= kNakInvalidRequest; }

// Section 9.7.5.2.8. Codes 1 to 31 mean 0.01, 0.02, 0.03, 0.04, 0.06, 0.08, 0.12 ... 491.52 ms. Code 0
// continues the series with 655.36 ms.
constexpr Time rnr_delay(Syndrome rnr_nak) {
  const unsigned code = rnr_nak & kValueMask;
  if (code == 1) return 10us;
  const unsigned step = code == 0 ? 32 : code;
  return (step % 2 == 0 ? 10us : 15us) * (1 << step / 2);
}

}  // namespace verbatim::nic::aeth
