// A fabric for the tests of switches and links. Its hosts have no NIC and no transport, and their packets no
// body.
#pragma once

#include <deque>

#include "emu/fabric/fabric.hpp"

namespace verbatim::fabric {

// The size of a RoCEv2 packet with 4096 bytes of payload and 82 of overhead: on the wire, and in a switch's
// buffer, where it has no preamble or inter-frame gap.
inline constexpr std::uint32_t kFullWireBytes = 4178;
inline constexpr std::uint32_t kFullFrameBytes = kFullWireBytes - kPreambleAndGap;
inline constexpr std::uint8_t kTestPriority = 3;

// A host that sends as fast as its link allows, and counts the packets that it receives.
struct LineRateHost final : Node {
  struct Flow {
    HostId destination = kNoHost;
    int packets = 0;
    std::uint8_t priority = kTestPriority;
  };

  LineRateHost(Context& context, NodeId id) : Node(context, id, /*latency=*/0ns) {}

  // A host has at most one flow for each priority.
  void send(const Flow& flow) {
    unsent.at(flow.priority) = flow;
    port.offer(flow.priority);
  }
  Packet* dequeue(Port& /*port*/, unsigned priority) override {
    Flow& flow = unsent.at(priority);
    if (flow.packets == 0) return nullptr;
    --flow.packets;
    Packet* packet = packets().acquire();
    packet->route = {.source = id(), .destination = flow.destination, .priority = flow.priority};
    packet->wire_bytes = wire_bytes;
    packet->ecn = Ecn::kCapable;
    return packet;
  }
  void receive(Port& /*port*/, Packet* packet) override {
    ++received_packets;
    if (packet->ecn == Ecn::kCongestionExperienced) ++marked_packets;
    last_arrival = now();
    packets().release(packet);
  }

  Port port{*this, 0};
  std::array<Flow, kPriorities> unsent{};
  std::uint16_t wire_bytes = kFullWireBytes;
  int received_packets = 0;
  int marked_packets = 0;
  Time last_arrival{};
};

// A fabric with a `Host` at each of the topology's hosts. `Host` is a Node with a member `port`.
template <class Host = LineRateHost>
struct Network {
  explicit Network(const Topology& topology, const SwitchSpec& spec = {})
      : fabric(context, topology, spec, make_hosts(topology)) {}

  // Makes all the other hosts send to host 0, runs to the end, and returns the fabric's counters.
  Counters run_incast(int packets_per_sender) {
    for (std::size_t sender = 1; sender < hosts.size(); ++sender)
      hosts[sender].send({.destination = 0, .packets = packets_per_sender});
    scheduler.run();
    return fabric.counters();
  }

  sim::Scheduler scheduler{/*seed=*/1};
  Context context{scheduler};
  std::deque<Host> hosts;
  Fabric fabric;

 private:
  std::vector<Port*> make_hosts(const Topology& topology) {
    std::vector<Port*> ports;
    ports.reserve(topology.hosts);
    for (NodeId id = 0; id < topology.hosts; ++id) ports.push_back(&hosts.emplace_back(context, id).port);
    return ports;
  }
};

}  // namespace verbatim::fabric
