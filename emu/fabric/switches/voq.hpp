// A virtual output queue (VOQ) of a scheduled fabric: the packets that one switch holds for one priority of
// one egress port, which may be another switch's. The ingress switch sends that port a request for each
// packet, and sends the packet only after a grant. See scheduled_switch.hpp.
#pragma once

#include <cstdint>

#include "emu/fabric/packet/packet.hpp"
#include "emu/sim/fifo.hpp"

namespace verbatim::fabric {

class ScheduledSwitch;

// The packets that one grant covers. They are packed into cells as one string of bytes.
struct Burst {
  std::uint32_t packet_count = 0;
  std::uint32_t bytes = 0;
  std::uint32_t cells_in_flight = 0;
  bool has_left_ingress = false;
  PacketQueue packets{};  // emptied if a cell is lost
};

// The ingress switch and the egress switch both keep their state here, so that cells need to carry only
// counts. Each of the two acts only on what cells have told it.
struct Voq {
  ScheduledSwitch* ingress;
  ScheduledSwitch* egress;
  HostId ingress_host;  // any host of the ingress switch; grants are routed towards it
  HostId destination;
  std::uint32_t egress_port;
  std::uint8_t priority;

  // At the ingress. The counts of packets and of bursts are running totals.
  PacketQueue waiting{};
  std::uint64_t bytes = 0;          // in `waiting` now
  std::uint64_t on_chip_bytes = 0;  // the part of `bytes` that is not in off-chip memory
  std::uint64_t packets_requested = 0;
  std::uint64_t bursts_released = 0;  // taken out of `waiting`, because their grants have arrived

  // At the egress.
  sim::Fifo<std::uint16_t> ungranted_sizes{};
  std::uint64_t packets_known = 0;  // `packets_requested`, as far as the requests have arrived
  std::uint64_t packets_granted = 0;
  bool is_in_grant_queue = false;
  sim::Fifo<Burst> bursts{};  // granted, and not yet put in the egress port's queue
  std::uint64_t bursts_delivered = 0;

  std::uint64_t bursts_granted() const { return bursts_delivered + bursts.size(); }
  Burst& burst(std::uint64_t number) { return bursts[number - bursts_delivered]; }
};

}  // namespace verbatim::fabric
