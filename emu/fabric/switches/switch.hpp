// The base class of switches. It has the ports with a queue for each priority, the choice of an egress port,
// and multicast. A subclass decides how a packet gets buffer space, and what happens when there is none.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "emu/fabric/link/port.hpp"
#include "emu/fabric/routing/routing.hpp"
#include "emu/fabric/routing/routing_policy.hpp"
#include "emu/fabric/spec.hpp"
#include "emu/fabric/switches/reducer.hpp"

namespace verbatim::fabric {

// The state of one priority at one port of a switch, in both directions. It fills one cache line.
struct alignas(64) Lane {
  // The packets that wait to leave by this port.
  PacketQueue queue;
  std::uint64_t queued_bytes = 0;
  Time last_moved{};  // when a packet last left, or joined the empty queue
  // Only EthernetSwitch uses these. They count the bytes that came in by this port and still wait.
  std::uint64_t ingress_shared_bytes = 0;
  std::uint64_t ingress_headroom_bytes = 0;
  bool is_ingress_paused = false;
};

// A port with its queues.
struct SwitchPort {
  SwitchPort(Node& node, std::uint32_t index) : port(node, index) {}
  // Over all priorities. Only those that the port has been offered can have packets.
  std::uint64_t queued_bytes() const {
    std::uint64_t bytes = 0;
    for (unsigned priorities = port.offered(); priorities != 0; priorities &= priorities - 1)
      bytes += lanes[static_cast<unsigned>(std::countr_zero(priorities))].queued_bytes;
    return bytes;
  }

  Port port;
  std::array<Lane, kPriorities> lanes;
};

class Switch : public Node {
 public:
  virtual Port& add_port(const LinkSpec& link, bool leads_to_host);
  // Called when all ports have been connected, and again whenever one changes its rate.
  virtual void link_rates_changed() {}
  std::uint32_t port_count() const { return static_cast<std::uint32_t>(switch_ports_.size()); }
  Port& port(std::uint32_t index) const { return switch_ports_[index]->port; }
  std::span<const std::unique_ptr<SwitchPort>> switch_ports() const { return switch_ports_; }

  const Port* fixed_egress(const Route& route) override;
  // For reports: a port by which the route's packets leave now. Null if no path is left.
  const Port* current_egress(const Route& route);
  // A static route applies while its link is up. The latest one for a destination wins.
  void add_static_route(HostId destination, std::uint32_t port) { static_routes_.emplace(destination, port); }
  void remove_static_route(HostId destination, std::uint32_t port);

  // The ECMP hash. Of the 5-tuple, only the two addresses and the UDP source port vary. RoCEv1 has no UDP
  // header, so its source port is 0.
  std::uint64_t hash(const Route& route) const {
    return sim::mix(std::uint64_t{route.source} << 40 ^ std::uint64_t{route.destination} << 16 ^
                    route.udp_source_port ^ hash_seed_);
  }
  std::uint64_t queued_bytes(std::uint32_t port) const { return switch_ports_[port]->queued_bytes(); }
  // How long a port needs to send all that waits there, and `extra_bytes` more.
  Time backlog(std::uint32_t port, std::uint64_t extra_bytes = 0) const {
    const SwitchPort& switch_port = *switch_ports_[port];
    return std::max(switch_port.port.free_at() - now(), Time{}) +
           switch_port.port.link().rate.time_for(switch_port.queued_bytes() + extra_bytes);
  }

  // Visits each waiting packet, with its egress port and the time at which its queue last moved.
  using WaitingVisitor = std::function<void(const Port& egress, Time last_moved, const Packet& packet)>;
  void for_each_waiting(const WaitingVisitor& visit) const;

 protected:
  // How the switch picks one of several equal ports for a connection whose packets must stay in order.
  enum class PortChoice : std::uint8_t {
    kEcmpHash,
    kByDestination,  // as an InfiniBand subnet manager does
  };
  Switch(Context& context, NodeId id, const SwitchEnvironment& environment, PortChoice choice);

  // Finds the egress of a packet that has just arrived. Returns null if the packet has been dropped,
  // multicast or reduced instead.
  SwitchPort* find_egress(Port& ingress, Packet* packet) {
    packet->ingress_port = ingress.index();
    ++packet->hops;
    // The sender may have put the path in the packet. Its lowest byte is this switch's egress port plus 1, or
    // 0.
    const auto cached_port = static_cast<std::uint8_t>(packet->cached_path.ports);
    packet->cached_path.ports >>= CachedPath::kBitsPerHop;
    if (cached_port != 0 && packet->cached_path.route_epoch == context().route_epoch)
      return switch_ports_[cached_port - 1].get();
    return look_up_egress(ingress, packet);
  }
  // Sends or queues a packet whose `ingress_port` is set.
  virtual void forward(SwitchPort& egress, Packet* packet) = 0;
  void enqueue(SwitchPort& egress, Packet* packet) {
    const unsigned priority = packet->route.priority;
    Lane& lane = egress.lanes[priority];
    lane.queued_bytes += packet->frame_bytes();
    if (lane.queue.empty()) lane.last_moved = now();
    lane.queue.push(packet);
    counters().queue_peak_bytes = std::max(counters().queue_peak_bytes, lane.queued_bytes);
    egress.port.offer(priority);
  }
  // Returns null if the queue is empty.
  Packet* pop(SwitchPort& egress, unsigned priority) {
    Lane& lane = egress.lanes[priority];
    if (lane.queue.empty()) return nullptr;
    Packet* packet = lane.queue.pop();
    lane.queued_bytes -= packet->frame_bytes();
    lane.last_moved = now();
    if (lane.queue.empty()) egress.port.withdraw(priority);
    return packet;
  }
  void mark_congestion(const Port& port, Packet& packet);

  std::vector<std::unique_ptr<SwitchPort>> switch_ports_;
  const SwitchSpec& spec_;
  Routing& routing_;

 private:
  SwitchPort* look_up_egress(Port& ingress, Packet* packet);
  std::optional<std::uint32_t> static_port(HostId destination) const;
  // Whether the routing policy chooses among the ports packet by packet.
  bool spreads(const Route& route, std::span<const std::uint32_t> ports) const {
    return route.is_reorderable && router_ && ports.size() > 1;
  }
  std::uint32_t fixed_port(const Route& route, std::span<const std::uint32_t> ports) const;
  void multicast(Packet* packet);
  void reduce(Packet* packet);

  std::uint64_t hash_seed_;
  std::uint32_t destination_stride_;  // see Routing::destination_stride; 0 with kEcmpHash
  std::unique_ptr<Router> router_;
  std::multimap<HostId, std::uint32_t> static_routes_;
  Reducer reducer_{*this};
};

// The SwitchFactory of a kind whose switches share nothing.
template <class SwitchType>
std::unique_ptr<SwitchFactory> make_simple_factory(const SwitchEnvironment& environment) {
  class Factory final : public SwitchFactory {
   public:
    explicit Factory(SwitchEnvironment shared) : environment_(std::move(shared)) {}
    std::unique_ptr<Switch> make_switch(Context& context, NodeId id) override {
      return std::make_unique<SwitchType>(context, id, environment_);
    }

   private:
    SwitchEnvironment environment_;
  };
  return std::make_unique<Factory>(environment);
}

}  // namespace verbatim::fabric
