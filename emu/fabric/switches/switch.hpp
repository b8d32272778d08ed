// What all switches share: ports with a queue for each priority, the choice of a way on, and multicast. How a
// packet gets room, and what happens when there is none, is each kind's own.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "emu/fabric/routing/routing.hpp"
#include "emu/fabric/routing/routing_policy.hpp"
#include "emu/fabric/spec.hpp"
#include "emu/fabric/switches/reducer.hpp"

namespace verbatim::fabric {

class Switch : public Node {
 public:
  // The spec and the routes outlive it.
  Switch(Medium& medium, NodeId id, const SwitchSpec& spec, Routing& routing);

  virtual Port& add_port(const LinkSpec& link, bool to_host);
  std::uint32_t ports() const { return static_cast<std::uint32_t>(interfaces_.size()); }
  Port& port(std::uint32_t index) const { return interfaces_[index]->port; }
  // Where the route's packets go now; for a router that spreads them, one such port. Null if no path is left.
  const Port* egress(const Route& route);
  // A static route. It holds while its link is up, and the latest for a destination wins.
  void pin(HostId destination, std::uint32_t port) { pinned_.emplace(destination, port); }
  void unpin(HostId destination, std::uint32_t port);
  const Port* plan(const Route& route) override;
  void anticipate_receive(const Port& port, const Packet& packet, unsigned depth) const override;
  void anticipate_dequeue(const Port& port, unsigned depth) const override;

  // For routers. Of the 5-tuple only these fields vary; RoCEv1 has no UDP header, so its port is 0.
  std::uint64_t hash(const Route& route) const {
    return sim::mix(std::uint64_t{route.source} << 40 ^ std::uint64_t{route.destination} << 16 ^
                    route.udp_source_port ^ hash_seed_);
  }
  std::uint64_t queued(std::uint32_t index) const { return interfaces_[index]->queued(); }
  // How long a port needs for all that waits there, and so many bytes more.
  Time backlog(std::uint32_t index, std::uint64_t more = 0) const {
    const Interface& interface = *interfaces_[index];
    return std::max(interface.port.free_at() - now(), Time{}) +
           interface.port.link().rate.time_for(interface.queued() + more);
  }

  // Calls `visit(egress, since, packet)` for each waiting packet. Its queue last moved at `since`.
  void for_each_waiting(const std::function<void(const Port&, Time, const Packet&)>& visit) const;

 protected:
  // One cache line has all that a priority needs of a port, in both directions.
  struct alignas(64) Lane {
    PacketQueue queue;
    std::uint64_t queued = 0;
    Time moved_at{};
    // On Ethernet, the bytes that came in here and wait: in the shared buffer, and in the headroom.
    std::uint64_t in_shared = 0;
    std::uint64_t in_headroom = 0;
  };
  struct Interface {
    Interface(Node& node, std::uint32_t index) : port(node, index) {}
    std::uint64_t queued() const {
      std::uint64_t bytes = 0;
      for (unsigned rest = port.offered(); rest != 0; rest &= rest - 1)
        bytes += lanes[static_cast<unsigned>(std::countr_zero(rest))].queued;
      return bytes;
    }

    Port port;
    std::array<Lane, kPriorities> lanes;
  };

  // The way on of a packet that has just come. Null if the packet has been dealt with.
  Interface* route(Port& port, Packet* packet) {
    packet->ingress_port = port.index();
    ++packet->hops;
    const auto planned = static_cast<std::uint8_t>(packet->itinerary);
    packet->itinerary >>= 8;
    return planned != 0 && packet->edition == edition() ? interfaces_[planned - 1].get()
                                                        : look_up(port, packet);
  }
  // The packet's `ingress_port` is set.
  virtual void forward(Interface& out, Packet* packet) = 0;
  void enqueue(Interface& out, Packet* packet) {
    const unsigned priority = packet->route.priority;
    Lane& lane = out.lanes[priority];
    lane.queued += packet->frame_bytes();
    if (lane.queue.empty()) lane.moved_at = now();
    lane.queue.push(packet);
    counters_.queue_peak_bytes = std::max(counters_.queue_peak_bytes, lane.queued);
    out.port.offer(priority);
  }
  // Null if the queue is empty.
  Packet* take(Interface& out, unsigned priority) {
    Lane& lane = out.lanes[priority];
    if (lane.queue.empty()) return nullptr;
    Packet* packet = lane.queue.pop();
    lane.queued -= packet->frame_bytes();
    lane.moved_at = now();
    lane.queue.empty() ? out.port.withdraw(priority) : __builtin_prefetch(lane.queue.front());
    return packet;
  }
  [[gnu::noinline]] void mark(const Port& port, Packet& packet);

  std::vector<std::unique_ptr<Interface>> interfaces_;
  const SwitchSpec& spec_;
  Routing& routing_;

 private:
  [[gnu::noinline]] Interface* look_up(Port& port, Packet* packet);
  std::optional<std::uint32_t> pinned_port(HostId destination) const;
  std::uint32_t fixed_choice(const Route& route, std::span<const std::uint32_t> ports) const;
  void multicast(Packet* packet);
  void reduce(Packet* packet);

  std::uint64_t hash_seed_;
  std::uint32_t stride_;
  std::unique_ptr<Router> router_;
  std::multimap<HostId, std::uint32_t> pinned_;
  Reducer reducer_{*this};
};

}  // namespace verbatim::fabric
