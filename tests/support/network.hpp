// A fabric whose hosts have no transport.
#pragma once

#include <deque>

#include "emu/fabric/fabric.hpp"

namespace verbatim::fabric {

inline constexpr std::uint32_t kWire = 4178;
inline constexpr std::uint32_t kFrame = kWire - kPreambleAndGap;

// Sends as fast as it may, and counts what it gets.
struct Blaster final : Node {
  Blaster(Context& context, NodeId id) : Node(context, id, 0ns) {}
  void send(HostId to, std::uint8_t priority, int count) {
    destinations.at(priority) = to;
    left.at(priority) = count;
    port.offer(priority);
  }
  Packet* dequeue(Port& /*port*/, unsigned priority) override {
    if (left.at(priority)-- <= 0) return nullptr;
    Packet* packet = packets().acquire();
    packet->route = {id(), destinations.at(priority), 0, Framing::kRoceV2Ipv4,
                     static_cast<std::uint8_t>(priority)};
    packet->wire_bytes = wire_bytes;
    packet->ecn = Ecn::kCapable;
    return packet;
  }
  void receive(Port& /*port*/, Packet* packet) override {
    ++received;
    marked += static_cast<int>(packet->ecn == Ecn::kCongestionExperienced);
    last_arrival = now();
    packets().release(packet);
  }

  Port port{*this, 0};
  std::array<HostId, kPriorities> destinations{};
  std::array<int, kPriorities> left{};
  std::uint16_t wire_bytes = kWire;
  int received = 0;
  int marked = 0;
  Time last_arrival{};
};

template <class Host = Blaster>
struct Network {
  explicit Network(const Topology& topology, const SwitchSpec& spec = {})
      : fabric(medium, topology, spec, ports(topology)) {}
  std::vector<Port*> ports(const Topology& topology) {
    std::vector<Port*> all;
    all.reserve(topology.hosts);
    for (NodeId id = 0; id < topology.hosts; ++id) all.push_back(&hosts.emplace_back(medium, id).port);
    return all;
  }
  Counters incast(int packets_each) {
    for (std::size_t sender = 1; sender < hosts.size(); ++sender) hosts[sender].send(0, 3, packets_each);
    scheduler.run();
    return fabric.counters();
  }

  sim::Scheduler scheduler{1};
  Medium medium{scheduler};
  std::deque<Host> hosts;
  Fabric fabric;
};

}  // namespace verbatim::fabric
