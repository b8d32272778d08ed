// The part of a scheduled switch that moves cells. Control cells carry an ingress's requests and an egress's
// grants. Data cells carry a burst, which is the packets of one grant. See scheduled_switch.hpp.
#include "emu/fabric/switches/scheduled_switch.hpp"

#include "emu/fabric/link/credits.hpp"

namespace verbatim::fabric {
namespace {

constexpr std::uint32_t kCellHeaderBytes = 16;  // a Jericho2 cell of 256 bytes takes at most 272
constexpr std::uint8_t kDataLane = 0;
constexpr std::uint8_t kControlLane = 7;
constexpr Arbitration kControlCellsFirst{.strict = priority_bit(kControlLane)};
// How many times a request or a grant is sent before the switch gives up. The number is arbitrary.
constexpr std::uint32_t kMaxAttempts = 8;

}  // namespace

ScheduledSwitch::ScheduledSwitch(Context& context, NodeId id, const SwitchEnvironment& environment,
                                 Chassis& chassis)
    : Switch(context, id, environment, PortChoice::kEcmpHash), chassis_(chassis) {
  chassis.switches.push_back(this);
}

Port& ScheduledSwitch::add_port(const LinkSpec& link, bool leads_to_host) {
  Port& added = Switch::add_port(link, leads_to_host);
  host_ports_.push_back(leads_to_host ? std::make_unique<HostPort>() : nullptr);
  if (leads_to_host) {
    const VoqSpec& voq = spec_.voq;
    const std::uint64_t round_trip_bytes = link.rate.bytes_in(chassis_.round_trip + voq.deep_latency);
    ++host_count_;
    host_ports_.back()->headroom = spec_.headroom(link);
    // By default the buffer holds two round trips, and a chosen margin of two grants and four packets.
    host_ports_.back()->buffer_size =
        voq.egress_buffer.value_or(2 * round_trip_bytes + 2 * voq.credit + 4 * kMaxPacketBytes);
    return added;
  }
  // A link to another switch gets credits for two round trips, plus kSpareBytes. It then waits for credits
  // only when the next link is full, even with the smallest cells.
  constexpr std::uint64_t kSpareBytes = 32 << 10;
  const std::uint64_t bytes_in_flight = link.rate.bytes_in(2 * link.delay + spec_.latency);
  const std::uint64_t credits = (2 * bytes_in_flight + kSpareBytes) / kCreditBytes;
  added.use_credits(static_cast<std::uint32_t>(std::min<std::uint64_t>(credits, UINT32_MAX / 2)));
  added.set_arbitration(kControlCellsFirst);
  return added;
}

void ScheduledSwitch::receive(Port& port, Packet* packet) {
  packet->ingress_port = port.index();
  const HostId destination = packet->route.destination;
  if (const Cell* cell = std::get_if<Cell>(&packet->body)) {
    if (const auto* data = std::get_if<Cell::Data>(&cell->content)) {
      ++counters().cell_hops;
      counters().data_packet_hops += data->data_packets;
    }
    if (routing_.switch_of(destination) != id()) return route_cell(packet);
    return_credits(*packet, now());
    return consume_cell(std::bit_cast<std::uint64_t>(packet));
  }
  if (!is_group(destination)) return admit(packet, destination);
  // Multicast is copied at the ingress.
  for (const HostId member : groups().members(destination)) {
    if (member != packet->route.source) admit(packets().copy(*packet), member);
  }
  packets().release(packet);
}

Packet* ScheduledSwitch::make_cell_packet(const Cell& cell) {
  const bool is_data = std::holds_alternative<Cell::Data>(cell.content);
  const bool is_grant = std::holds_alternative<Cell::Grant>(cell.content);
  Packet* packet = packets().acquire();
  packet->route.destination = is_grant ? cell.voq->ingress_host : cell.voq->destination;
  packet->route.framing = Framing::kCell;
  packet->route.priority = is_data ? kDataLane : kControlLane;
  packet->wire_bytes = static_cast<std::uint16_t>(kCellHeaderBytes + (is_data ? spec_.voq.cell : 0));
  packet->body = cell;
  return packet;
}

// Between two ports of one switch, a request or a grant takes only the switch's latency.
void ScheduledSwitch::send_cell(const Cell& cell) {
  Packet* packet = make_cell_packet(cell);
  if (cell.voq->ingress != cell.voq->egress) return route_cell(packet);
  schedule(now() + spec_.latency, consume_cell_, std::bit_cast<std::uint64_t>(packet));
}

// Control cells take a random link. For data cells the links take turns, but a link that is more than two
// cells behind the next one loses its turn.
void ScheduledSwitch::route_cell(Packet* packet) {
  const HostId destination = packet->route.destination;
  const auto ports = routing_.ports(id(), destination);
  if (ports.empty()) return drop(port(packet->ingress_port), packet, DropReason::kNoRoute);
  if (ports.size() == 1) return forward(*switch_ports_[ports.front()], packet);
  if (packet->route.priority == kControlLane)
    return forward(*switch_ports_[ports[random().below(ports.size())]], packet);

  spray_counters_.resize(chassis_.switches.size());
  std::uint32_t& counter = spray_counters_[chassis_.index_of(routing_.switch_of(destination))];
  const std::uint32_t turn = counter++ % static_cast<std::uint32_t>(ports.size());
  const std::uint32_t next_port = ports[turn + 1 < ports.size() ? turn + 1 : 0];
  const Time own_backlog = backlog(ports[turn]);
  if (own_backlog > Time{} && own_backlog > backlog(next_port, std::uint64_t{2} * packet->wire_bytes)) {
    ++counter;
    return forward(*switch_ports_[next_port], packet);
  }
  forward(*switch_ports_[ports[turn]], packet);
}

void ScheduledSwitch::forward(SwitchPort& egress, Packet* packet) {
  if (!egress.port.is_idle_for(packet->route.priority)) return enqueue(egress, packet);
  egress.lanes[packet->route.priority].last_moved = now();
  egress.port.transmit(packet);
}

// The cell has reached the switch that it is meant for.
void ScheduledSwitch::consume_cell(std::uint64_t argument) {
  auto* const packet = std::bit_cast<Packet*>(argument);
  const Cell cell = std::get<Cell>(packet->body);
  packets().release(packet);
  if (const auto* data = std::get_if<Cell::Data>(&cell.content)) {
    if (--cell.voq->burst(data->burst).cells_in_flight == 0) deliver_complete_bursts(*cell.voq);
  } else if (const auto* request = std::get_if<Cell::Request>(&cell.content)) {
    receive_request(*cell.voq, *request);
  } else {
    receive_grant(*cell.voq, std::get<Cell::Grant>(cell.content));
  }
}

// Hardware runs a timer for every cell that it waits for. Here a timer starts only when a cell is lost, since
// no other would expire.
void ScheduledSwitch::drop(const Port& port, Packet* packet, DropReason reason) {
  Cell* const cell = std::get_if<Cell>(&packet->body);
  if (cell == nullptr) return Node::drop(port, packet, reason);
  return_credits(*packet, now());
  cell->drop_reason = reason;
  const bool is_request = std::holds_alternative<Cell::Request>(cell->content);
  ScheduledSwitch& timer_owner = is_request ? *cell->voq->ingress : *cell->voq->egress;
  schedule(now() + spec_.voq.timeout, timer_owner.cell_timed_out_, std::bit_cast<std::uint64_t>(packet));
}

// A lost data cell loses its whole burst. A lost request or grant is repeated, unless a later one got
// through.
void ScheduledSwitch::cell_timed_out(std::uint64_t argument) {
  auto* const packet = std::bit_cast<Packet*>(argument);
  Cell cell = std::get<Cell>(packet->body);
  Voq& voq = *cell.voq;
  if (const auto* data = std::get_if<Cell::Data>(&cell.content)) {
    Burst& burst = voq.burst(data->burst);
    while (!burst.packets.empty()) Node::drop(port(voq.egress_port), burst.packets.pop(), cell.drop_reason);
    return consume_cell(argument);
  }
  packets().release(packet);
  const auto* request = std::get_if<Cell::Request>(&cell.content);
  const bool is_superseded = request != nullptr
                                 ? request->total_packets <= voq.packets_known
                                 : std::get<Cell::Grant>(cell.content).total_bursts <= voq.bursts_released;
  if (is_superseded) return;
  if (++cell.attempt < kMaxAttempts) return send_cell(cell);
  voq.ingress->abandon(voq);
}

Packet* ScheduledSwitch::dequeue(Port& port, unsigned priority) {
  Packet* packet = pop(*switch_ports_[port.index()], priority);
  if (packet == nullptr || packet->is_cell()) return packet;
  host_ports_[port.index()]->granted_bytes[priority] -= packet->frame_bytes();
  try_grant(port.index());
  return packet;
}

}  // namespace verbatim::fabric
