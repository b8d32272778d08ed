// The side of a scheduled switch at which packets come in and wait.
#include "emu/fabric/switches/scheduled_switch.hpp"

namespace verbatim::fabric {

// Each host has an equal share of the memory. PFC begins only when that is nearly full.
std::uint64_t ScheduledSwitch::pause_threshold(const HostPort& in) const {
  const std::uint64_t share = (spec_.voq.on_chip + spec_.voq.deep_memory) / hosts_;
  return share - std::min(share, in.headroom + 2 * kLargestPacket);
}

void ScheduledSwitch::admit(Packet* packet) {
  const VoqSpec& spec = spec_.voq;
  Port& from = port(packet->ingress_port);
  const HostId to = is_group(packet->route.destination) ? packet->rkey : packet->route.destination;
  const unsigned priority = packet->route.priority;
  if (routing_.ports(id(), to).empty()) return drop(from, packet, DropReason::kNoRoute);
  const std::uint64_t key = std::uint64_t{to} * kPriorities + priority;
  auto found = voqs_.find(key);
  if (found == voqs_.end()) {
    ScheduledSwitch* egress = chassis_.switches[routing_.home(to) - chassis_.switches.front()->id()];
    found = voqs_
                .emplace(key, Voq{this, egress, from.peer().node().id(), to,
                                  routing_.ports(egress->id(), to).front(), packet->route.priority})
                .first;
  }
  Voq& voq = found->second;

  // A queue stays on the chip while it holds less than is free there, or while deep memory is full.
  const std::uint64_t bytes = packet->frame_bytes();
  const std::uint64_t chip_free = spec.on_chip - on_chip_used_;
  const bool deep = voq.on_chip_bytes + bytes > chip_free && deep_used_ + bytes <= spec.deep_memory;
  HostPort& in = *host_ports_[from.index()];
  const bool lossless = (spec_.lossless() >> priority & 1U) != 0;
  if ((!deep && bytes > chip_free) || in.held + bytes > pause_threshold(in) + (lossless ? in.headroom : 0))
    return drop(from, packet, DropReason::kBufferFull);
  packet->in_deep_memory = deep;
  (deep ? deep_used_ : on_chip_used_) += bytes;
  voq.on_chip_bytes += deep ? 0 : bytes;
  voq.bytes += bytes;
  in.held += bytes;
  if (in.held > pause_threshold(in)) from.set_pausing(spec_.lossless(), true);
  counters_.queue_peak_bytes = std::max(counters_.queue_peak_bytes, voq.bytes);

  voq.waiting.push(packet);
  voq.sizes.push_back(static_cast<std::uint16_t>(bytes));
  send({&voq, Cell::Kind::kRequest, ++voq.requested});
}

Packet* ScheduledSwitch::unqueue(Voq& voq) {
  Packet* packet = voq.waiting.pop();
  const std::uint64_t bytes = packet->frame_bytes();
  (packet->in_deep_memory ? deep_used_ : on_chip_used_) -= bytes;
  voq.on_chip_bytes -= packet->in_deep_memory ? 0 : bytes;
  voq.bytes -= bytes;
  HostPort& in = *host_ports_[packet->ingress_port];
  in.held -= bytes;
  if (in.held == 0 || in.held + kLargestPacket <= pause_threshold(in))
    port(packet->ingress_port).set_pausing(spec_.lossless(), false);
  return packet;
}

void ScheduledSwitch::release_bursts(Voq& voq, std::uint64_t granted) {
  while (voq.released < granted) {
    const std::uint64_t number = voq.released++;
    Burst& burst = voq.burst(number);
    Cell first{&voq, Cell::Kind::kData, number};
    std::uint64_t deep_bytes = 0;
    for (std::uint32_t left = burst.count; left > 0; --left) {
      Packet* packet = unqueue(voq);
      if (spec_.ecn && packet->ecn == Ecn::kCapable && spec_.ecn->marks(voq.bytes, random()))
        mark(port(packet->ingress_port), *packet);
      deep_bytes += packet->in_deep_memory ? packet->frame_bytes() : 0;
      first.data_packets += static_cast<std::uint32_t>(traits(packet->opcode).carries_data());
      burst.packets.push(packet);
    }
    Packet* cell = packets().acquire();
    first.write(*cell, spec_.voq.cell);
    if (deep_bytes == 0) {
      spray(std::bit_cast<std::uint64_t>(cell));
    } else {
      deep_free_at_ = std::max(deep_free_at_, now()) + spec_.voq.deep_rate.time_for(deep_bytes);
      schedule(deep_free_at_ + spec_.voq.deep_latency, spray_, std::bit_cast<std::uint64_t>(cell));
    }
  }
}

// Sends a burst, given its first cell.
void ScheduledSwitch::spray(std::uint64_t argument) {
  auto* const first = std::bit_cast<Packet*>(argument);
  const Cell cell = Cell::in(*first);
  Burst& burst = cell.voq->burst(cell.number);
  const bool local = cell.voq->egress == this;
  const std::uint32_t cells = local ? 1 : (burst.bytes + spec_.voq.cell - 1) / spec_.voq.cell;
  burst.cells_missing = cells;
  burst.under_way = true;
  if (local) return take_cell(argument);
  pass_on(first);
  for (std::uint32_t left = cells - 1; left > 0; --left) send({cell.voq, Cell::Kind::kData, cell.number});
}

// The two ends have lost touch. The ingress empties the queue, and the egress takes back its grants.
void ScheduledSwitch::abandon(Voq& voq) {
  while (!voq.waiting.empty()) {
    Packet* packet = unqueue(voq);
    drop(port(packet->ingress_port), packet, DropReason::kNoRoute);
  }
  voq.sizes.clear();
  voq.granted = voq.heard = voq.requested;
  for (; voq.released < voq.delivered + voq.bursts.size(); ++voq.released)
    voq.burst(voq.released).under_way = true;
  voq.egress->deliver(voq);
}

}  // namespace verbatim::fabric
