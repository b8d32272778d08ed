// The part of a port that keeps it from overrunning the buffer at the other end of its link. There are two
// kinds: pfc.hpp and credits.hpp. Both ends of a link have the same kind.
#pragma once

#include "emu/fabric/packet/packet.hpp"
#include "emu/sim/units.hpp"

namespace verbatim::fabric {

class FlowControl {
 public:
  virtual ~FlowControl() = default;

  // The node's buffer is filling up with these priorities, or has room for them again.
  virtual void set_pausing(unsigned /*priorities*/, bool /*pause*/) {}
  // The port is free for the control frame that was requested through `Port::set_control_frame_due`.
  virtual void send_control_frame() {}

  // Whether the port must call `try_send` for every packet.
  virtual bool uses_credits() const { return false; }
  // Returns false if the packet may not leave yet. The flow control then holds it, and blocks its priority.
  virtual bool try_send(Packet* /*packet*/, Time /*last_bit_at*/) { return true; }
  virtual const Packet* held_packet(unsigned /*priority*/) const { return nullptr; }
  virtual Packet* take_held_packet(unsigned /*priority*/) { return nullptr; }

  virtual void link_went_down() {}
  virtual void link_came_up() {}
  virtual void link_rate_changed() {}
};

}  // namespace verbatim::fabric
