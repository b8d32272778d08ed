// The ingress side of a scheduled switch. Packets wait here, in virtual output queues (VOQs), until their
// egress port grants them room. The packets of one grant are a burst. Deep memory is the large, slow memory
// off the switch's chip. See scheduled_switch.hpp.
#include "emu/fabric/switches/scheduled_switch.hpp"

namespace verbatim::fabric {

// Each host has an equal share of the switch's memory. PFC begins only when no more of that share is left
// than the headroom and a margin of two packets.
std::uint64_t ScheduledSwitch::pause_threshold(const HostPort& ingress) const {
  const std::uint64_t share = (spec_.voq.on_chip + spec_.voq.deep_memory) / host_count_;
  return share - std::min(share, ingress.headroom + 2 * kMaxPacketBytes);
}

Voq& ScheduledSwitch::voq_for(const Packet& packet, HostId destination) {
  const std::uint64_t key = std::uint64_t{destination} * kPriorities + packet.route.priority;
  if (const auto found = voqs_.find(key); found != voqs_.end()) return found->second;
  ScheduledSwitch* egress = chassis_.switches[chassis_.index_of(routing_.switch_of(destination))];
  Voq voq{.ingress = this,
          .egress = egress,
          .ingress_host = port(packet.ingress_port).peer().node().id(),
          .destination = destination,
          .egress_port = routing_.ports(egress->id(), destination).front(),
          .priority = packet.route.priority};
  return voqs_.emplace(key, std::move(voq)).first->second;
}

// For a copy of a multicast packet, `destination` is one member of the group.
void ScheduledSwitch::admit(Packet* packet, HostId destination) {
  Port& ingress_port = port(packet->ingress_port);
  if (routing_.ports(id(), destination).empty()) return drop(ingress_port, packet, DropReason::kNoRoute);
  Voq& voq = voq_for(*packet, destination);
  HostPort& ingress = *host_ports_[packet->ingress_port];

  // A packet stays on the chip if its queue would then hold no more there than is still unused, or if the
  // deep memory is full.
  const std::uint64_t bytes = packet->frame_bytes();
  const std::uint64_t free_on_chip = spec_.voq.on_chip - on_chip_used_;
  const bool goes_deep =
      voq.on_chip_bytes + bytes > free_on_chip && deep_memory_used_ + bytes <= spec_.voq.deep_memory;
  const bool is_lossless = has_priority(spec_.lossless_priorities(), packet->route.priority);
  const std::uint64_t ingress_limit = pause_threshold(ingress) + (is_lossless ? ingress.headroom : 0);
  if ((!goes_deep && bytes > free_on_chip) || ingress.ingress_bytes + bytes > ingress_limit)
    return drop(ingress_port, packet, DropReason::kBufferFull);

  packet->in_deep_memory = goes_deep;
  if (goes_deep) {
    deep_memory_used_ += bytes;
  } else {
    on_chip_used_ += bytes;
    voq.on_chip_bytes += bytes;
  }
  voq.bytes += bytes;
  ingress.ingress_bytes += bytes;
  if (ingress.ingress_bytes > pause_threshold(ingress))
    ingress_port.flow_control().set_pausing(spec_.lossless_priorities(), /*pause=*/true);
  counters().queue_peak_bytes = std::max(counters().queue_peak_bytes, voq.bytes);

  voq.waiting.push(packet);
  voq.ungranted_sizes.push_back(static_cast<std::uint16_t>(bytes));
  ++voq.packets_requested;
  send_cell({.voq = &voq, .content = Cell::Request{voq.packets_requested}});
}

Packet* ScheduledSwitch::pop_waiting(Voq& voq) {
  Packet* packet = voq.waiting.pop();
  const std::uint64_t bytes = packet->frame_bytes();
  if (packet->in_deep_memory) {
    deep_memory_used_ -= bytes;
  } else {
    on_chip_used_ -= bytes;
    voq.on_chip_bytes -= bytes;
  }
  voq.bytes -= bytes;
  HostPort& ingress = *host_ports_[packet->ingress_port];
  ingress.ingress_bytes -= bytes;
  if (ingress.ingress_bytes == 0 || ingress.ingress_bytes + kMaxPacketBytes <= pause_threshold(ingress))
    port(packet->ingress_port).flow_control().set_pausing(spec_.lossless_priorities(), /*pause=*/false);
  return packet;
}

void ScheduledSwitch::receive_grant(Voq& voq, const Cell::Grant& grant) {
  while (voq.bursts_released < grant.total_bursts) {
    Cell::Data first_cell{.burst = voq.bursts_released++};
    Burst& burst = voq.burst(first_cell.burst);
    std::uint64_t deep_bytes = 0;
    for (std::uint32_t count = 0; count < burst.packet_count; ++count) {
      Packet* packet = pop_waiting(voq);
      if (spec_.ecn && packet->ecn == Ecn::kCapable && spec_.ecn->should_mark(voq.bytes, random()))
        mark_congestion(port(packet->ingress_port), *packet);
      if (packet->in_deep_memory) deep_bytes += packet->frame_bytes();
      if (packet->part.carries_data) ++first_cell.data_packets;
      burst.packets.push(packet);
    }
    const auto argument =
        std::bit_cast<std::uint64_t>(make_cell_packet({.voq = &voq, .content = first_cell}));
    if (deep_bytes == 0) {
      send_burst(argument);
    } else {
      deep_memory_free_at_ = std::max(deep_memory_free_at_, now()) + spec_.voq.deep_rate.time_for(deep_bytes);
      schedule(deep_memory_free_at_ + spec_.voq.deep_latency, send_burst_, argument);
    }
  }
}

// `first_cell` is a pointer to the packet of the first cell, as the argument of an event.
void ScheduledSwitch::send_burst(std::uint64_t first_cell) {
  auto* const packet = std::bit_cast<Packet*>(first_cell);
  const Cell& cell = std::get<Cell>(packet->body);
  Voq& voq = *cell.voq;
  const std::uint64_t number = std::get<Cell::Data>(cell.content).burst;
  Burst& burst = voq.burst(number);
  const bool is_local = voq.egress == this;
  const std::uint32_t cell_count = is_local ? 1 : (burst.bytes + spec_.voq.cell - 1) / spec_.voq.cell;
  burst.cells_in_flight = cell_count;
  burst.has_left_ingress = true;
  if (is_local) return consume_cell(first_cell);
  route_cell(packet);
  for (std::uint32_t count = 1; count < cell_count; ++count)
    send_cell({.voq = &voq, .content = Cell::Data{number}});
}

// The two switches have lost contact. The ingress empties the queue, and the egress takes back its grants.
void ScheduledSwitch::abandon(Voq& voq) {
  while (!voq.waiting.empty()) {
    Packet* packet = pop_waiting(voq);
    drop(port(packet->ingress_port), packet, DropReason::kNoRoute);
  }
  voq.ungranted_sizes.clear();
  voq.packets_known = voq.packets_requested;
  voq.packets_granted = voq.packets_requested;
  for (; voq.bursts_released < voq.bursts_granted(); ++voq.bursts_released)
    voq.burst(voq.bursts_released).has_left_ingress = true;
  voq.egress->deliver_complete_bursts(voq);
}

}  // namespace verbatim::fabric
