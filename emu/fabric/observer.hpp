// Lets reports, captures and tests watch the fabric. An observer never changes what happens.
#pragma once

#include <cstdint>
#include <span>

#include "emu/fabric/packet/packet.hpp"

namespace verbatim::fabric {

class Port;

// The packets of one priority that wait to leave a port.
struct Queue {
  const Port* port;
  unsigned priority;
  std::uint64_t bytes;
};

class Observer {
 public:
  virtual ~Observer() = default;
  // Whether the observer needs `sent` and `delivered`, which slow down every packet. It is asked only when it
  // is attached.
  virtual bool wants_every_packet() const { return true; }
  // The packet's first bit leaves `port`.
  virtual void sent(const Port& /*port*/, const Packet& /*packet*/) {}
  // The packet has reached its destination host.
  virtual void delivered(const Port& /*port*/, const Packet& /*packet*/) {}
  virtual void dropped(const Port& /*port*/, const Packet& /*packet*/, DropReason /*reason*/) {}
  // A switch has set the packet's ECN or FECN mark.
  virtual void marked(const Port& /*port*/, const Packet& /*packet*/) {}
  // `port` sends a PFC frame that pauses one priority for this many quanta of 512 bit times. With 0 quanta,
  // the frame resumes the priority.
  virtual void paused(const Port& /*port*/, unsigned /*priority*/, std::uint16_t /*quanta*/) {}
  // The PFC watchdog is about to empty the queue.
  virtual void watchdog_fired(const Queue& /*queue*/) {}
  // Each queue waits for buffer space that the next one holds, and the last waits for the first.
  virtual void deadlocked(std::span<const Queue> /*cycle*/) {}
};

}  // namespace verbatim::fabric
