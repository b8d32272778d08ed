#pragma once

#include <cstdint>

#include "emu/fabric/packet.hpp"

namespace verbatim::fabric {

class Port;

enum class DropReason : std::uint8_t { kBufferFull, kLinkDown, kLinkLoss, kNoRoute, kOverMtu };

class Observer {
 public:
  virtual ~Observer() = default;
  // The packet's first bit leaves `port`.
  virtual void sent(const Port& /*port*/, const Packet& /*packet*/) {}
  // It has reached the host that it was meant for.
  virtual void delivered(const Port& /*port*/, const Packet& /*packet*/) {}
  virtual void dropped(const Port& /*port*/, const Packet& /*packet*/, DropReason /*reason*/) {}
  virtual void marked(const Port& /*port*/, const Packet& /*packet*/) {}
  // `port` asks its peer to stop, or to resume, one priority.
  virtual void paused(const Port& /*port*/, unsigned /*priority*/, bool /*pause*/) {}
};

}  // namespace verbatim::fabric
