// Decides what a NIC sends next on one port. Within a priority, control packets such as ACKs and CNPs go
// first. Then the QPs take turns, a packet each. A data packet is built, and its payload read, only when the
// link is free for it.
#pragma once

#include <array>
#include <cstdint>

#include "emu/fabric/link/port.hpp"
#include "emu/nic/counters.hpp"
#include "emu/sim/fifo.hpp"

namespace verbatim::nic {

class QueuePair;

// The limits that all of a NIC's QPs share: the rate of reading payload over PCIe, and of starting messages.
struct SendEngine {
  Rate pcie;
  Time message_gap;  // between the starts of two messages
  Time free_at{};    // when the next data packet may be built
};

class Transmitter {
 public:
  // `traffic` may be null. It counts the control packets that leave at once, which `Nic::dequeue` never sees.
  Transmitter(fabric::Node& nic, std::uint32_t port_index, SendEngine& engine, Traffic* traffic)
      : port_(nic, port_index), engine_(engine), traffic_(traffic) {}

  fabric::Port& port() { return port_; }

  void send_control_packet(fabric::Packet* packet);
  // A QP stays in the queue until it has nothing to send.
  void add(QueuePair& qp);
  void remove(const QueuePair& qp);
  fabric::Packet* dequeue(unsigned priority);

 private:
  struct Queues {
    fabric::PacketQueue control_packets;
    sim::Fifo<QueuePair*> qps;
  };

  void engine_became_free(std::uint64_t unused);

  fabric::Port port_;
  SendEngine& engine_;
  Traffic* traffic_;
  bool is_waiting_for_engine_ = false;
  std::array<Queues, fabric::kPriorities> queues_;
  sim::Callback<Transmitter, &Transmitter::engine_became_free> engine_became_free_{*this};
};

}  // namespace verbatim::nic
