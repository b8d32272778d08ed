// The base class of everything that has ports: switches, NICs and the NVLink ends of GPUs.
#pragma once

#include <cstdint>
#include <memory>

#include "emu/fabric/link/arbiter.hpp"
#include "emu/fabric/observer.hpp"
#include "emu/fabric/packet/packet_pool.hpp"
#include "emu/fabric/routing/groups.hpp"
#include "emu/sim/scheduler.hpp"

namespace verbatim::fabric {

// A host here is one endpoint of the fabric, such as a NIC. Hosts are numbered from 0, so a host's NodeId is
// its HostId. Switches follow.
using NodeId = std::uint32_t;

struct Counters {
  std::uint64_t data_packet_hops = 0;  // packets with data, counted once for each link that they crossed
  Time last_sent{};                    // when a packet last began to leave
  std::uint64_t cell_hops = 0;         // data cells of a scheduled fabric, counted once for each link
  std::uint64_t drops = 0;
  std::uint64_t pfc_pauses = 0;
  std::uint64_t ecn_marks = 0;
  std::uint64_t queue_peak_bytes = 0;
};

// What all the nodes of a fabric share. In a partitioned run, each partition has its own.
struct Context {
  void set_observer(Observer* new_observer) {
    observer = new_observer;
    packet_observer = observer != nullptr && observer->wants_every_packet() ? observer : nullptr;
  }

  sim::Scheduler& scheduler;
  Observer* observer = nullptr;
  Observer* packet_observer = nullptr;  // the same, if it wants every packet
  std::uint32_t route_epoch = 1;        // grows whenever a route may have changed; see CachedPath
  PacketPool packets{};
  std::shared_ptr<Groups> groups = std::make_shared<Groups>();
  Arbitration arbitration{};
  std::uint16_t pause_quanta = UINT16_MAX;  // the length of a PFC pause; a quantum is the time of 512 bits
};

class Node : public sim::Component {
 public:
  // `latency` is the time from a packet's last bit until `receive` is called.
  Node(Context& context, NodeId id, Time latency)
      : Component(context.scheduler), context_(context), id_(id), latency_(latency) {}
  virtual ~Node() = default;

  NodeId id() const { return id_; }
  Time latency() const { return latency_; }
  const Context& context() const { return context_; }
  PacketPool& packets() { return context_.packets; }
  Groups& groups() const { return *context_.groups; }
  const Counters& counters() const { return counters_; }
  Counters& counters() { return counters_; }

  // A packet has arrived, and the node now owns it.
  virtual void receive(Port& port, Packet* packet) = 0;
  // The port is free to send a packet of a priority that the node has offered through `Port::offer`.
  // Returning null withdraws the offer.
  virtual Packet* dequeue(Port& port, unsigned priority) = 0;
  // The port by which every packet of this route leaves. Null if the choice is made packet by packet.
  virtual const Port* fixed_egress(const Route& /*route*/) { return nullptr; }
  // The port's link has gone down or come up.
  virtual void link_changed(Port& /*port*/) {}
  virtual void drop(const Port& port, Packet* packet, DropReason reason);

  // Says when the packet will have left this node's buffer. If it came over a link with credits, they go
  // back.
  void return_credits(Packet& packet, Time time) {
    if (packet.credit_owner != nullptr) send_credits(packet, time);
  }

 private:
  void send_credits(Packet& packet, Time time);

  Context& context_;
  Counters counters_;
  NodeId id_;
  Time latency_;
};

}  // namespace verbatim::fabric
