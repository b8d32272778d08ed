#include "emu/fabric/link/node.hpp"

#include <utility>

#include "emu/fabric/link/credits.hpp"

namespace verbatim::fabric {

[[gnu::noinline]] void Node::drop(const Port& port, Packet* packet, DropReason reason) {
  ++counters_.drops;
  if (context_.observer != nullptr) context_.observer->dropped(port, *packet, reason);
  return_credits(*packet, now());
  context_.packets.release(packet);
}

[[gnu::noinline, gnu::flatten]] void Node::send_credits(Packet& packet, Time time) {
  std::exchange(packet.credit_owner, nullptr)->schedule_return(*this, packet, time);
}

}  // namespace verbatim::fabric
