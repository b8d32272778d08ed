#include "emu/fabric/switches/scheduled_switch.hpp"

namespace verbatim::fabric {
namespace {

constexpr Arbitration kControlFirst{.strict = 1U << Cell::kControlLane};
constexpr std::uint32_t kMostAttempts = 8;

}  // namespace

ScheduledSwitch::ScheduledSwitch(Medium& medium, NodeId id, const SwitchSpec& spec, Routing& routing,
                                 Chassis& chassis)
    : Switch(medium, id, spec, routing), chassis_(chassis) {
  chassis.switches.push_back(this);
}

Port& ScheduledSwitch::add_port(const LinkSpec& link, bool to_host) {
  Port& added = Switch::add_port(link, to_host);
  host_ports_.push_back(to_host ? std::make_unique<HostPort>() : nullptr);
  if (to_host) {
    ++hosts_;
    host_ports_.back()->headroom = spec_.headroom(link);
    host_ports_.back()->buffer = spec_.voq.egress_buffer.value_or(
        2 * link.rate.bytes_in(chassis_.round_trip + spec_.voq.deep_latency) + 2 * spec_.voq.credit +
        4 * kLargestPacket);
    return added;
  }
  // Enough that a link never waits for credits unless the next one is full, even with the smallest cells.
  const std::uint64_t in_flight = link.rate.bytes_in(2 * link.delay + spec_.latency);
  added.use_credits(static_cast<std::uint32_t>(
      std::min<std::uint64_t>((2 * in_flight + (32 << 10)) / kCreditBytes, UINT32_MAX / 2)));
  added.set_arbitration(kControlFirst);
  return added;
}

void ScheduledSwitch::receive(Port& port, Packet* packet) {
  packet->ingress_port = port.index();
  if (packet->is_cell) {
    const Cell cell = Cell::in(*packet);
    counters_.cell_hops += static_cast<std::uint64_t>(cell.kind == Cell::Kind::kData);
    counters_.data_packet_hops += cell.data_packets;
    if (routing_.home(packet->route.destination) != id()) return pass_on(packet);
    return_credits(*packet, now());
    return take_cell(std::bit_cast<std::uint64_t>(packet));
  }
  if (!is_group(packet->route.destination)) return admit(packet);
  for (const HostId member : groups().members(packet->route.destination)) {
    if (member == packet->route.source) continue;
    Packet* copy = packets().copy(*packet);
    copy->rkey = member;  // a datagram has no other use for it
    admit(copy);
  }
  packets().release(packet);
}

// Between two ports of one switch, a request or grant takes the switch's latency.
void ScheduledSwitch::send(const Cell& cell) {
  Packet* packet = packets().acquire();
  cell.write(*packet, spec_.voq.cell);
  if (cell.voq->ingress != cell.voq->egress) return pass_on(packet);
  schedule(now() + spec_.latency, take_cell_, std::bit_cast<std::uint64_t>(packet));
}

// The links take turns, but one that lags behind the next gives its turn away.
void ScheduledSwitch::pass_on(Packet* cell) {
  const auto ports = routing_.ports(id(), cell->route.destination);
  if (ports.empty()) return drop(port(cell->ingress_port), cell, DropReason::kNoRoute);
  if (ports.size() == 1) return forward(*interfaces_[ports.front()], cell);
  spray_turns_.resize(chassis_.switches.size());
  std::uint32_t& turn =
      spray_turns_[routing_.home(cell->route.destination) - chassis_.switches.front()->id()];
  if (cell->route.priority == Cell::kControlLane)
    return forward(*interfaces_[ports[random().below(ports.size())]], cell);
  const std::uint32_t place = turn++ % static_cast<std::uint32_t>(ports.size());
  const std::uint32_t next = ports[place + 1 < ports.size() ? place + 1 : 0];
  const Time own = backlog(ports[place]);
  const bool lags = own > Time{} && own > backlog(next, std::uint64_t{2} * cell->wire_bytes);
  turn += lags ? 1 : 0;
  forward(*interfaces_[lags ? next : ports[place]], cell);
}

void ScheduledSwitch::forward(Interface& out, Packet* cell) {
  if (!out.port.idle_for(cell->route.priority)) return enqueue(out, cell);
  out.lanes[cell->route.priority].moved_at = now();
  out.port.transmit(cell);
}

void ScheduledSwitch::take_cell(std::uint64_t argument) {
  auto* const packet = std::bit_cast<Packet*>(argument);
  const Cell cell = Cell::in(*packet);
  packets().release(packet);
  switch (cell.kind) {
    case Cell::Kind::kRequest: return hear(*cell.voq, cell.number);
    case Cell::Kind::kGrant: return release_bursts(*cell.voq, cell.number);
    case Cell::Kind::kData:
      if (--cell.voq->burst(cell.number).cells_missing == 0) deliver(*cell.voq);
  }
}

// Hardware runs a timer for each thing that it waits for. Here only those are started that will expire.
void ScheduledSwitch::drop(const Port& port, Packet* packet, DropReason reason) {
  if (!packet->is_cell) return Node::drop(port, packet, reason);
  return_credits(*packet, now());
  const Cell cell = Cell::in(*packet);
  ScheduledSwitch& waiter = *(cell.kind == Cell::Kind::kRequest ? cell.voq->ingress : cell.voq->egress);
  packet->rkey = static_cast<std::uint32_t>(reason);
  schedule(now() + spec_.voq.timeout, waiter.miss_cell_, std::bit_cast<std::uint64_t>(packet));
}

void ScheduledSwitch::miss_cell(std::uint64_t argument) {
  auto* const packet = std::bit_cast<Packet*>(argument);
  Cell cell = Cell::in(*packet);
  Voq& voq = *cell.voq;
  if (cell.kind == Cell::Kind::kData) {
    Burst& burst = voq.burst(cell.number);
    while (!burst.packets.empty())
      Node::drop(port(voq.port), burst.packets.pop(), static_cast<DropReason>(packet->rkey));
    return take_cell(argument);
  }
  packets().release(packet);
  if (cell.number <= (cell.kind == Cell::Kind::kRequest ? voq.heard : voq.released)) return;
  if (++cell.attempt < kMostAttempts) return send(cell);
  voq.ingress->abandon(voq);
}

Packet* ScheduledSwitch::dequeue(Port& port, unsigned priority) {
  Packet* packet = take(*interfaces_[port.index()], priority);
  if (packet == nullptr || packet->is_cell) return packet;
  host_ports_[port.index()]->reserved[priority] -= packet->frame_bytes();
  grant(port.index());
  return packet;
}

}  // namespace verbatim::fabric
