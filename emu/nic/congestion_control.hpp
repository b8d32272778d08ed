#pragma once

#include <cstdint>
#include <memory>

#include "emu/sim/units.hpp"

namespace verbatim::nic {

// The reaction point of one QP. It exists from the QP's first notification on; before that, the QP sends at
// line rate. It has no events: each call first catches up with the timers that have expired since the last.
class RateLimiter {
 public:
  virtual ~RateLimiter() = default;
  // `now` if a packet may leave; otherwise when to ask again.
  virtual Time ready_at(Time now) = 0;
  virtual void sent(Time now, std::uint32_t wire_bytes) = 0;
  virtual void notified(Time now) = 0;
};

class CongestionControl {
 public:
  virtual ~CongestionControl() = default;
  // The notification point sends a QP at most one CNP in this time.
  virtual Time cnp_interval() const = 0;
  virtual std::unique_ptr<RateLimiter> make_limiter(Rate line_rate) const = 0;
};

}  // namespace verbatim::nic
