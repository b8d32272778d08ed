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

#include "emu/fabric/reducer.hpp"
#include "emu/fabric/routing.hpp"
#include "emu/fabric/routing_policy.hpp"
#include "emu/fabric/spec.hpp"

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
  void pin(HostId destination, std::uint32_t port);
  void unpin(HostId destination, std::uint32_t port);
  // Call when the routes have changed.
  void forget_choices();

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
  struct alignas(32) Lane {
    PacketQueue queue;
    std::uint64_t queued = 0;
    Time moved_at{};
  };
  struct Interface {
    Interface(Node& node, std::uint32_t index) : port(node, index) {}
    std::uint64_t queued() const;

    Port port;
    std::array<Lane, kPriorities> lanes;
  };

  // The way on of a packet that has just come. Null if the packet has been dealt with.
  Interface* route(Port& port, Packet* packet) {
    packet->ingress_port = port.index();
    const Choice& choice = choice_for(packet->route);
    const bool known =
        choice.ends == ends_of(packet->route) && choice.source_port == packet->route.udp_source_port;
    return ++packet->hops != 0 && known ? interfaces_[choice.port].get() : look_up(port, packet);
  }
  // The packet's `ingress_port` is set.
  virtual void forward(Interface& out, Packet* packet) = 0;
  void enqueue(Interface& out, Packet* packet) {
    Lane& lane = out.lanes[packet->route.priority];
    if (lane.queue.empty()) lane.moved_at = now();
    lane.queue.push(packet);
    lane.queued += packet->frame_bytes();
    counters_.queue_peak_bytes = std::max(counters_.queue_peak_bytes, lane.queued);
    out.port.offer(packet->route.priority);
  }
  // Null if the queue is empty.
  Packet* take(Interface& out, unsigned priority) {
    Lane& lane = out.lanes[priority];
    if (lane.queue.empty()) return nullptr;
    Packet* packet = lane.queue.pop();
    lane.queued -= packet->frame_bytes();
    lane.moved_at = now();
    if (lane.queue.empty()) out.port.withdraw(priority);
    return packet;
  }
  void mark(const Port& port, Packet& packet);

  const SwitchSpec& spec_;
  Routing& routing_;
  std::vector<std::unique_ptr<Interface>> interfaces_;

 private:
  // A cache of the ports that connections take, which spares most packets the tables and the hash.
  struct Choice {
    std::uint64_t ends = UINT64_MAX;
    std::uint32_t source_port = UINT32_MAX;
    std::uint32_t port = 0;
  };
  static std::uint64_t ends_of(const Route& route) {
    return std::uint64_t{route.destination} << 32 | route.source;
  }
  Choice& choice_for(const Route& route) {
    return choices_[(ends_of(route) + route.udp_source_port) * 0x9e3779b97f4a7c15 >> choice_shift_];
  }
  [[gnu::noinline]] Interface* look_up(Port& port, Packet* packet);
  void remember(const Route& route, std::uint32_t port);
  std::optional<std::uint32_t> pinned_port(HostId destination) const;
  std::uint32_t fixed_choice(const Route& route, std::span<const std::uint32_t> ports) const;
  void multicast(Packet* packet);
  void reduce(Packet* packet);

  std::vector<Choice> choices_{2};
  unsigned choice_shift_ = 63;
  bool has_choices_ = false;
  std::uint64_t hash_seed_;
  std::uint32_t stride_;
  std::unique_ptr<Router> router_;
  std::multimap<HostId, std::uint32_t> pinned_;
  Reducer reducer_{*this};
};

}  // namespace verbatim::fabric
