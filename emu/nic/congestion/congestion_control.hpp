// End-to-end congestion control: a receiver answers marked packets with congestion notification packets
// (CNPs), and the sender slows down. The sender is called the reaction point, and the receiver the
// notification point.
//
// To add one, write controls/NAME.cpp with a function `CongestionControlKind NAME_kind()`. The build finds
// it, and scenarios can then say `congestion_control: NAME` and set its parameters.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "emu/fabric/packet/route.hpp"
#include "emu/sim/parameters.hpp"

namespace verbatim::nic {

// The reaction point of one QP. It is made at the QP's first CNP, and until then the QP sends at line rate.
// It schedules no events. Instead, each call first handles the timers that have expired since the last call.
class RateLimiter {
 public:
  virtual ~RateLimiter() = default;
  // Returns `now` if a packet may leave, and otherwise the time at which to ask again.
  virtual Time ready_at(Time now) = 0;
  virtual void sent(Time now, std::uint32_t wire_bytes) = 0;
  // A CNP has arrived.
  virtual void notified(Time now) = 0;
};

// An algorithm with its parameters. All NICs share one.
class CongestionControl {
 public:
  virtual ~CongestionControl() = default;
  // Whether the algorithm applies to this priority.
  virtual bool covers(unsigned /*priority*/) const { return true; }
  // The notification point sends a QP at most one CNP in this time.
  virtual Time cnp_interval() const = 0;
  // May change the priority and traffic class of a CNP, which starts with those of the QP's other packets.
  virtual void classify_cnp(fabric::Route& /*route*/) const {}
  virtual std::unique_ptr<RateLimiter> make_limiter(Rate line_rate) const = 0;
};

// An algorithm as scenarios know it. `make` reads its parameters.
struct CongestionControlKind {
  std::string_view name;
  fabric::LinkLayer link_layer;
  std::shared_ptr<const CongestionControl> (*make)(sim::Parameters& parameters);
};

std::vector<CongestionControlKind> congestion_control_kinds();

}  // namespace verbatim::nic
