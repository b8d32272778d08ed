// Each upcoming event is visited at depths 0 to 3, in that order. Each depth follows a pointer that the one
// before has prefetched. See sim::Prefetcher.
#include "emu/machine/packet_prefetcher.hpp"

#include <bit>
#include <typeinfo>

#include "emu/fabric/switches/switch.hpp"
#include "emu/nic/nic.hpp"

namespace verbatim::machine {
namespace {

using fabric::Packet;
using fabric::Port;
using sim::prefetch_line;
using sim::prefetch_lines;

// How many cache lines of each object a packet uses. The classes keep those members first.
constexpr std::size_t kNodeLines = 3;
constexpr std::size_t kNicLines = 6;
constexpr std::size_t kQpLines = 7;
constexpr std::size_t kTransportLines = 6;

void prefetch_switch_arrival(const fabric::Switch& node, const Port& ingress, const Packet& packet,
                             unsigned depth) {
  const auto switch_ports = node.switch_ports();
  // The lowest byte of the cached path is the egress port plus 1. If it is 0, for unknown, the subtraction
  // wraps and the test below fails.
  const std::size_t egress = static_cast<std::uint8_t>(packet.cached_path.ports) - std::size_t{1};
  if (egress >= switch_ports.size()) return;
  if (depth == 1) {
    prefetch_line(&switch_ports[egress]);
    prefetch_line(&switch_ports[ingress.index()]);
  } else if (depth == 2) {
    prefetch_line(&switch_ports[egress]->port);
    prefetch_line(&switch_ports[egress]->lanes[packet.route.priority]);
    prefetch_line(&switch_ports[ingress.index()]->lanes[packet.route.priority]);
  }
}

void prefetch_switch_departure(const fabric::Switch& node, const Port& egress, unsigned depth) {
  if (egress.offered() == 0) return;
  const auto switch_ports = node.switch_ports();
  const auto priority = static_cast<unsigned>(std::countr_zero(egress.offered()));
  const fabric::Lane& lane = switch_ports[egress.index()]->lanes[priority];
  if (depth == 1) return prefetch_line(&lane);
  const Packet* packet = lane.queue.front();
  if (packet == nullptr) return;
  if (depth == 2) return prefetch_line(packet);
  if (packet->ingress_port < switch_ports.size())
    prefetch_line(&switch_ports[packet->ingress_port]->lanes[priority]);
}

void prefetch_nic_arrival(const nic::Nic& nic, const Packet& packet, unsigned depth) {
  if (depth == 1) {
    prefetch_lines<sizeof(Packet) / sim::kCacheLine>(&packet);
    return prefetch_lines<kNicLines>(&nic);
  }
  const auto* headers = std::get_if<fabric::RdmaHeaders>(&packet.body);
  const nic::QueuePair* qp = headers != nullptr ? nic.find_qp(headers->destination_qp) : nullptr;
  if (qp == nullptr) return;
  if (depth == 2) return prefetch_lines<kQpLines>(qp);
  prefetch_lines<kTransportLines>(&qp->transport());
  if (packet.part.carries_data) prefetch_line(qp->spec().space);
}

}  // namespace

// Comparing the addresses of type_info objects is much faster than comparing the objects.
void PacketPrefetcher::prefetch(const sim::Event& event, unsigned depth) const {
  const std::type_info* type = &typeid(*event.handler);
  if (type == &typeid(Port)) {
    const auto& port = static_cast<const Port&>(*event.handler);
    const Packet& packet = *std::bit_cast<const Packet*>(event.argument);
    if (depth == 0) {
      prefetch_line(&packet);
      prefetch_lines<kNodeLines>(&port.node());
    } else if (port.node().id() < nic_count_) {
      prefetch_nic_arrival(static_cast<const nic::Nic&>(port.node()), packet, depth);
    } else {
      prefetch_switch_arrival(static_cast<const fabric::Switch&>(port.node()), port, packet, depth);
    }
  } else if (type == &typeid(Port::LinkFreeHandler)) {
    const Port& port = static_cast<const Port::LinkFreeHandler&>(*event.handler).owner();
    if (depth == 0) {
      prefetch_line(&port);
    } else if (port.node().id() >= nic_count_) {
      prefetch_switch_departure(static_cast<const fabric::Switch&>(port.node()), port, depth);
    }
  }
}

}  // namespace verbatim::machine
