// End-to-end congestion control: a receiver answers marked packets with CNPs, and a sender slows down.
//
// To add one, write controls/NAME.cpp with a function `CongestionControlKind NAME_kind()`. The build finds
// it, and scenarios can then say `congestion_control: NAME` and set its parameters.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "emu/fabric/packet/packet.hpp"
#include "emu/sim/parameters.hpp"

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
  virtual bool covers(unsigned /*priority*/) const { return true; }
  // The notification point sends a QP at most one CNP in this time.
  virtual Time cnp_interval() const = 0;
  // It comes with the class of the QP's other packets.
  virtual void classify_cnp(fabric::Route& /*route*/) const {}
  virtual std::unique_ptr<RateLimiter> make_limiter(Rate line_rate) const = 0;
};

struct CongestionControlKind {
  std::string_view name;
  fabric::LinkLayer link_layer;
  std::shared_ptr<const CongestionControl> (*make)(sim::Parameters& parameters);
};

std::vector<CongestionControlKind> congestion_control_kinds();

}  // namespace verbatim::nic
