#include "emu/fabric/switches/switch.hpp"

#include <bit>

#include "emu/sim/prefetch.hpp"

namespace verbatim::fabric {

Switch::Switch(Medium& medium, NodeId id, const SwitchSpec& spec, Routing& routing)
    : Node(medium, id, spec.latency),
      spec_(spec),
      routing_(routing),
      hash_seed_(random().next()),
      stride_(spec.uses_credits() ? routing.stride(id) : 0),
      router_(spec.routing ? spec.routing->make_router(*this) : nullptr) {}

Port& Switch::add_port(const LinkSpec& /*link*/, bool /*to_host*/) {
  return interfaces_.emplace_back(std::make_unique<Interface>(*this, ports()))->port;
}

void Switch::unpin(HostId destination, std::uint32_t port) {
  const auto [first, end] = pinned_.equal_range(destination);
  pinned_.erase(std::find_if(first, end, [&](const auto& entry) { return entry.second == port; }));
}

std::optional<std::uint32_t> Switch::pinned_port(HostId destination) const {
  std::optional<std::uint32_t> latest;
  for (auto [entry, end] = pinned_.equal_range(destination); entry != end; ++entry) {
    if (port(entry->second).up()) latest = entry->second;
  }
  return latest;
}

// By ECMP, or as a subnet manager does, by the destination alone.
std::uint32_t Switch::fixed_choice(const Route& route, std::span<const std::uint32_t> ports) const {
  if (ports.size() == 1) return ports.front();
  if (stride_ != 0) return ports[routing_.place(route.destination) / stride_ % ports.size()];
  return ports[(hash(route) >> 32) * ports.size() >> 32];
}

const Port* Switch::egress(const Route& route) {
  if (const auto pinned = pinned_port(route.destination)) return &port(*pinned);
  const auto ports = routing_.ports(id(), route.destination);
  if (ports.empty()) return nullptr;
  const auto last = router_ ? router_->recall(route) : std::nullopt;
  return &port(last && std::ranges::count(ports, *last) > 0 ? *last : fixed_choice(route, ports));
}

Switch::Interface* Switch::look_up(Port& port, Packet* packet) {
  const Route& route = packet->route;
  if (packet->hops == 0) {
    drop(port, packet, DropReason::kLoop);
    return nullptr;
  }
  if (!pinned_.empty()) {
    if (const auto pinned = pinned_port(route.destination)) return interfaces_[*pinned].get();
  }
  if (const auto ways = routing_.ports(id(), route.destination); !ways.empty()) {
    const bool spreads = route.reorderable && router_ && ways.size() > 1;
    return interfaces_[spreads ? router_->choose(*packet, ways) : fixed_choice(route, ways)].get();
  }
  if (!is_group(route.destination)) {
    drop(port, packet, DropReason::kNoRoute);
  } else {
    packet->reduced || groups().reduction(route.destination) == Reduction::kNone ? multicast(packet)
                                                                                 : reduce(packet);
  }
  return nullptr;
}

const Port* Switch::plan(const Route& route) {
  if (spec_.kind == Kind::kVoq) return nullptr;
  if (const auto pinned = pinned_port(route.destination)) return &port(*pinned);
  const auto ways = routing_.ports(id(), route.destination);
  const bool spreads = route.reorderable && router_ && ways.size() > 1;
  return ways.empty() || spreads ? nullptr : &port(fixed_choice(route, ways));
}

void Switch::anticipate_receive(const Port& port, const Packet& packet, unsigned depth) const {
  const std::size_t planned = static_cast<std::uint8_t>(packet.itinerary) - std::size_t{1};
  if (planned >= interfaces_.size()) return;
  if (depth == 1) {
    sim::fetch_ahead(&interfaces_[planned]);
    sim::fetch_ahead(&interfaces_[port.index()]);
  } else if (depth == 2) {
    sim::fetch_ahead(interfaces_[planned].get());
    sim::fetch_ahead(&interfaces_[planned]->lanes[packet.route.priority]);
    sim::fetch_ahead(&interfaces_[port.index()]->lanes[packet.route.priority]);
  }
}

void Switch::anticipate_dequeue(const Port& port, unsigned depth) const {
  if (port.offered() == 0) return;
  const Lane& lane =
      interfaces_[port.index()]->lanes[static_cast<unsigned>(std::countr_zero(port.offered()))];
  if (depth == 1) return sim::fetch_ahead(&lane);
  if (lane.queue.empty()) return;
  const Packet& packet = *lane.queue.front();
  if (depth == 2) return sim::fetch_ahead(&packet);
  if (packet.ingress_port >= interfaces_.size()) return;
  sim::fetch_ahead(interfaces_[packet.ingress_port].get());
  sim::fetch_ahead(&interfaces_[packet.ingress_port]->lanes[packet.route.priority]);
}

void Switch::multicast(Packet* packet) {
  const Route& route = packet->route;
  std::set<std::uint32_t> branches =
      routing_.branches(id(), route.source, groups().members(route.destination));
  if (packet->reduced && routing_.home(route.source) == id())
    branches.insert(routing_.ports(id(), route.source).front());
  for (const std::uint32_t branch : branches) forward(*interfaces_[branch], packets().copy(*packet));
  return_credits(*packet, now());
  packets().release(packet);
}

// The tree is that of a multicast from the group's first member. Sums climb it to that member's switch, and
// the total comes down again.
void Switch::reduce(Packet* packet) {
  const Port& ingress = port(packet->ingress_port);
  const std::set<HostId>& members = groups().members(packet->route.destination);
  const HostId first = members.empty() ? kNoHost : *members.begin();
  const auto upwards = routing_.ports(id(), first);
  if (upwards.empty()) return drop(ingress, packet, DropReason::kNoRoute);
  const bool is_root = routing_.home(first) == id();
  std::set<std::uint32_t> children = routing_.branches(id(), first, members);
  if (is_root) children.insert(upwards.front());
  if (!children.contains(ingress.index())) return drop(ingress, packet, DropReason::kNoRoute);
  return_credits(*packet, now());
  if (!reducer_.add(packet, children.size(), spec_.reduction_slots.value_or(1))) return;
  if (!is_root) return forward(*interfaces_[upwards.front()], packet);
  packet->reduced = true;
  packet->route.source = first;
  multicast(packet);
}

void Switch::mark(const Port& port, Packet& packet) {
  packet.ecn = Ecn::kCongestionExperienced;
  ++counters_.ecn_marks;
  if (medium_.observer != nullptr) medium_.observer->marked(port, packet);
}

void Switch::for_each_waiting(const std::function<void(const Port&, Time, const Packet&)>& visit) const {
  for (const auto& interface : interfaces_) {
    for (unsigned priority = 0; priority < kPriorities; ++priority) {
      const Lane& lane = interface->lanes[priority];
      if (const Packet* held = interface->port.held(priority)) visit(interface->port, lane.moved_at, *held);
      for (const Packet* packet = lane.queue.front(); packet != nullptr; packet = packet->next)
        visit(interface->port, lane.moved_at, *packet);
    }
  }
}

}  // namespace verbatim::fabric
