// The side of a scheduled switch that grants requests, and puts what comes back in order.
#include <utility>

#include "emu/fabric/switches/scheduled_switch.hpp"

namespace verbatim::fabric {
namespace {

// Grants run a little faster than the port, so that its buffer refills after a gap. Stardust says a few
// percent.
constexpr std::int64_t kGrantPercent = 103;

}  // namespace

void ScheduledSwitch::hear(Voq& voq, std::uint64_t requested) {
  if (requested <= voq.heard) return;
  voq.heard = requested;
  if (!std::exchange(voq.in_turn, true)) host_ports_[voq.port]->turns[voq.priority].push_back(&voq);
  grant(voq.port);
}

// Those whose next packet has room. A buffer that is smaller than a packet takes one at a time.
unsigned ScheduledSwitch::classes_ready(HostPort& out) {
  unsigned ready = 0;
  for (unsigned priority = 0; priority < kPriorities; ++priority) {
    sim::Fifo<Voq*>& turns = out.turns[priority];
    while (!turns.empty() && turns.front()->granted == turns.front()->heard)
      turns.pop_front()->in_turn = false;
    const std::uint64_t reserved = out.reserved[priority];
    if (!turns.empty() && (reserved == 0 || reserved + turns.front()->sizes.front() <= out.buffer))
      ready |= 1U << priority;
  }
  return ready;
}

void ScheduledSwitch::grant(std::uint32_t index) {
  HostPort& out = *host_ports_[index];
  if (out.grant_scheduled) return;
  unsigned ready = classes_ready(out);
  if (ready != 0 && now() >= out.next_grant) {
    const unsigned priority = out.arbiter.choose(spec_.arbitration, ready);
    Voq& voq = *out.turns[priority].pop_front();
    const std::uint64_t limit =
        std::min(spec_.voq.credit, out.buffer - std::min(out.buffer, out.reserved[priority]));
    Burst burst;
    do {
      burst.bytes += voq.sizes.pop_front();
      ++burst.count;
    } while (++voq.granted < voq.heard && burst.bytes + voq.sizes.front() <= limit);
    voq.bursts.push_back(burst);
    out.reserved[priority] += burst.bytes;
    voq.in_turn = voq.granted < voq.heard;
    if (voq.in_turn) out.turns[priority].push_back(&voq);

    const std::uint64_t wire_bytes = burst.bytes + burst.count * kPreambleAndGap;
    out.arbiter.charge(spec_.arbitration, priority, wire_bytes);
    out.next_grant = now() + port(index).link().rate.time_for(wire_bytes) * 100 / kGrantPercent;
    send({&voq, Cell::Kind::kGrant, voq.delivered + voq.bursts.size()});
    ready = classes_ready(out);
  }
  out.grant_scheduled = ready != 0;
  if (out.grant_scheduled) schedule(out.next_grant, resume_granting_, index);
}

void ScheduledSwitch::resume_granting(std::uint64_t index) {
  host_ports_[index]->grant_scheduled = false;
  grant(static_cast<std::uint32_t>(index));
}

void ScheduledSwitch::deliver(Voq& voq) {
  while (!voq.bursts.empty() && voq.bursts.front().under_way && voq.bursts.front().cells_missing == 0) {
    Burst burst = voq.bursts.pop_front();
    ++voq.delivered;
    if (burst.packets.empty()) {
      host_ports_[voq.port]->reserved[voq.priority] -= burst.bytes;
      grant(voq.port);
    }
    while (!burst.packets.empty()) enqueue(*interfaces_[voq.port], burst.packets.pop());
  }
}

}  // namespace verbatim::fabric
