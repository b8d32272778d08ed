#pragma once

#include <cstdint>
#include <span>

#include "emu/fabric/packet/packet.hpp"

namespace verbatim::fabric {

class Port;

enum class DropReason : std::uint8_t {
  kBufferFull,
  kLinkDown,
  kLinkLoss,
  kNoRoute,
  kOverMtu,
  kCorrupt,
  kLoop,
  kWatchdog
};

// The packets of one priority that wait to leave a port.
struct Queue {
  const Port* port;
  unsigned priority;
  std::uint64_t bytes;
};

class Observer {
 public:
  virtual ~Observer() = default;
  // Whether it needs `sent` and `delivered`, which cost every packet a call. It is asked when it is attached.
  virtual bool follows_packets() const { return true; }
  // The packet's first bit leaves `port`.
  virtual void sent(const Port& /*port*/, const Packet& /*packet*/) {}
  // It has reached the host that it was meant for.
  virtual void delivered(const Port& /*port*/, const Packet& /*packet*/) {}
  virtual void dropped(const Port& /*port*/, const Packet& /*packet*/, DropReason /*reason*/) {}
  virtual void marked(const Port& /*port*/, const Packet& /*packet*/) {}
  // `port` asks its peer to stop one priority for so many quanta, or with 0 to resume it.
  virtual void paused(const Port& /*port*/, unsigned /*priority*/, std::uint16_t /*quanta*/) {}
  // The PFC watchdog is about to empty the queue.
  virtual void stormed(const Queue& /*queue*/) {}
  // Each queue waits for room that the next one holds, and the last for the first.
  virtual void deadlocked(std::span<const Queue> /*cycle*/) {}
};

}  // namespace verbatim::fabric
