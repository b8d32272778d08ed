#pragma once

#include <cstdint>

#include "emu/fabric/packet/opcode.hpp"
#include "emu/sim/units.hpp"

namespace verbatim::fabric {

// A cable. Both directions have the same properties.
struct LinkSpec {
  Rate rate = Rate::gbps(400);
  Time delay = 500ns;
  double loss = 0;        // the probability that a packet never arrives
  double corruption = 0;  // the probability that it arrives, and fails its CRC check

  // The PFC headroom: how many bytes can still arrive after a node with this latency decides to pause. Beside
  // a round trip, there are the pause frame and three packets: the one that crossed the threshold, one that
  // the pause frame waits behind, and one that the peer has begun to send.
  std::uint64_t headroom(Time node_latency) const {
    return rate.bytes_in(2 * delay + node_latency) + 3 * kMaxPacketBytes + kMinEthernetWireBytes;
  }
};

}  // namespace verbatim::fabric
