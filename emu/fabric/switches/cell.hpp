// What crosses the links inside a scheduled fabric, and the queues that it refers to.
#pragma once

#include <bit>
#include <cstdint>

#include "emu/fabric/packet/packet.hpp"
#include "emu/sim/fifo.hpp"

namespace verbatim::fabric {

class ScheduledSwitch;

// The packets that one grant lets go. They are packed into cells as one string of bytes.
struct Burst {
  std::uint32_t count = 0;
  std::uint32_t bytes = 0;
  std::uint32_t cells_missing = 0;
  bool under_way = false;
  PacketQueue packets{};  // emptied if a cell is lost
};

// A virtual output queue: what one switch holds for one class of one port, which may be another switch's.
// Both ends keep their state here, so that cells need carry only counts. Each end acts only on what cells
// have told it.
struct Voq {
  ScheduledSwitch* ingress;
  ScheduledSwitch* egress;
  HostId source;  // a host of the ingress, by which grants find it
  HostId destination;
  std::uint32_t port;
  std::uint8_t priority;

  PacketQueue waiting{};
  std::uint64_t bytes = 0;
  std::uint64_t on_chip_bytes = 0;
  std::uint64_t requested = 0;  // packets, ever
  std::uint64_t released = 0;   // bursts, ever

  sim::Fifo<std::uint16_t> sizes{};  // of the packets not yet granted
  std::uint64_t heard = 0;           // of `requested`
  std::uint64_t granted = 0;
  bool in_turn = false;
  sim::Fifo<Burst> bursts{};    // granted, and not yet put in the port's queue
  std::uint64_t delivered = 0;  // bursts, ever

  Burst& burst(std::uint64_t number) { return bursts[number - delivered]; }
};

// A cell travels as a packet, whose transport fields it has no other use for.
struct Cell {
  enum class Kind : std::uint8_t { kData, kRequest, kGrant };
  static constexpr std::uint32_t kHeaderBytes = 16;  // a Jericho2 cell of 256 bytes takes at most 272
  static constexpr std::uint8_t kDataLane = 0;
  static constexpr std::uint8_t kControlLane = 7;

  Voq* voq;
  Kind kind;
  std::uint64_t number;            // of the burst; or all packets requested so far, or all bursts granted
  std::uint32_t attempt = 0;       // of a request or grant
  std::uint32_t data_packets = 0;  // that begin in it, for the count of hops

  static Cell in(const Packet& packet) {
    return {std::bit_cast<Voq*>(packet.virtual_address), static_cast<Kind>(packet.syndrome),
            packet.header.key, packet.msn, packet.dma_length};
  }
  void write(Packet& packet, std::uint32_t data_bytes) const {
    packet.is_cell = true;
    packet.route = {.destination = kind == Kind::kGrant ? voq->source : voq->destination,
                    .framing = Framing::kInfiniBand,
                    .priority = kind == Kind::kData ? kDataLane : kControlLane};
    packet.wire_bytes = static_cast<std::uint16_t>(kHeaderBytes + (kind == Kind::kData ? data_bytes : 0));
    packet.virtual_address = std::bit_cast<std::uint64_t>(voq);
    packet.syndrome = static_cast<std::uint8_t>(kind);
    packet.header.key = number;
    packet.msn = attempt;
    packet.dma_length = data_packets;
  }
};

}  // namespace verbatim::fabric
