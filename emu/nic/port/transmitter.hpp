// Decides what a NIC sends next on one port: within a priority, ACKs and CNPs first, then one packet from
// each ready QP in turn. A packet is built, and its payload read, only when the wire is free for it.
#pragma once

#include <array>
#include <cstdint>

#include "emu/fabric/link/port.hpp"
#include "emu/nic/counters.hpp"
#include "emu/sim/fifo.hpp"

namespace verbatim::nic {

class QueuePair;

// What limits all of a NIC's QPs together: reading payload over PCIe, and starting messages.
struct SendEngine {
  Rate pcie;
  Time message_gap;
  Time free_at{};
};

class Transmitter {
 public:
  // `unqueued`, if not null, counts the packets that leave without `dequeue`.
  Transmitter(fabric::Node& nic, std::uint32_t port_index, SendEngine& engine, Traffic* unqueued)
      : port_(nic, port_index), nic_(nic), engine_(engine), unqueued_(unqueued) {}

  fabric::Port& port() { return port_; }

  void send(fabric::Packet* packet);
  void wake(QueuePair& qp);
  void forget(const QueuePair& qp);
  fabric::Packet* dequeue(unsigned priority);

 private:
  struct Lane {
    fabric::PacketQueue urgent;
    sim::Fifo<QueuePair*> ready;
  };

  void resume(std::uint64_t unused);

  fabric::Port port_;
  fabric::Node& nic_;
  SendEngine& engine_;
  Traffic* unqueued_;
  bool resume_scheduled_ = false;
  std::array<Lane, fabric::kPriorities> lanes_;
  sim::Callback<Transmitter, &Transmitter::resume> resume_{*this};
};

}  // namespace verbatim::nic
