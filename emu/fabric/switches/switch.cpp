#include "emu/fabric/switches/switch.hpp"

namespace verbatim::fabric {

Switch::Switch(Context& context, NodeId id, const SwitchEnvironment& environment, PortChoice choice)
    : Node(context, id, environment.spec.latency),
      spec_(environment.spec),
      routing_(environment.routing),
      hash_seed_(random().next()),
      destination_stride_(choice == PortChoice::kByDestination ? routing_.destination_stride(id) : 0),
      router_(spec_.routing ? spec_.routing->make_router(*this) : nullptr) {}

Port& Switch::add_port(const LinkSpec& /*link*/, bool /*leads_to_host*/) {
  return switch_ports_.emplace_back(std::make_unique<SwitchPort>(*this, port_count()))->port;
}

void Switch::remove_static_route(HostId destination, std::uint32_t port) {
  const auto [first, end] = static_routes_.equal_range(destination);
  static_routes_.erase(std::find_if(first, end, [&](const auto& entry) { return entry.second == port; }));
}

std::optional<std::uint32_t> Switch::static_port(HostId destination) const {
  std::optional<std::uint32_t> latest;
  if (static_routes_.empty()) return latest;
  for (auto [entry, end] = static_routes_.equal_range(destination); entry != end; ++entry) {
    if (port(entry->second).is_up()) latest = entry->second;
  }
  return latest;
}

// The one port, among equal-cost ones, that all the packets of a route take. A switch that has a stride
// chooses by destination, as an InfiniBand subnet manager does. Any other switch chooses by the ECMP hash.
std::uint32_t Switch::fixed_port(const Route& route, std::span<const std::uint32_t> ports) const {
  if (ports.size() == 1) return ports.front();
  if (destination_stride_ != 0)
    return ports[routing_.position_by_leaf(route.destination) / destination_stride_ % ports.size()];
  const std::uint64_t fraction = hash(route) >> 32;  // of 2^32
  return ports[fraction * ports.size() >> 32];
}

const Port* Switch::fixed_egress(const Route& route) {
  if (const auto index = static_port(route.destination)) return &port(*index);
  const auto ports = routing_.ports(id(), route.destination);
  if (ports.empty() || spreads(route, ports)) return nullptr;
  return &port(fixed_port(route, ports));
}

const Port* Switch::current_egress(const Route& route) {
  if (const auto index = static_port(route.destination)) return &port(*index);
  const auto ports = routing_.ports(id(), route.destination);
  if (ports.empty()) return nullptr;
  const auto last_used = router_ ? router_->last_port(route) : std::nullopt;
  if (last_used && std::ranges::count(ports, *last_used) > 0) return &port(*last_used);
  return &port(fixed_port(route, ports));
}

// Returns null if it has dropped, multicast or reduced the packet instead. A packet whose 8-bit hop count
// wraps has crossed 256 switches, and is taken to be in a loop.
[[gnu::noinline]] SwitchPort* Switch::look_up_egress(Port& ingress, Packet* packet) {
  const Route& route = packet->route;
  if (const bool has_hop_count_wrapped = packet->hops == 0; has_hop_count_wrapped) {
    drop(ingress, packet, DropReason::kLoop);
    return nullptr;
  }
  if (const auto index = static_port(route.destination)) return switch_ports_[*index].get();
  if (const auto ports = routing_.ports(id(), route.destination); !ports.empty())
    return switch_ports_[spreads(route, ports) ? router_->choose(*packet, ports) : fixed_port(route, ports)]
        .get();

  if (!is_group(route.destination)) {
    drop(ingress, packet, DropReason::kNoRoute);
  } else if (packet->is_reduced || groups().reduction(route.destination) == Reduction::kNone) {
    multicast(packet);
  } else {
    reduce(packet);
  }
  return nullptr;
}

void Switch::multicast(Packet* packet) {
  const Route& route = packet->route;
  std::set<std::uint32_t> ports =
      routing_.multicast_ports(id(), route.source, groups().members(route.destination));
  // `reduce` names the group's first member as the source of a sum. A tree leaves out its source, but that
  // member needs the sum too.
  if (packet->is_reduced && routing_.switch_of(route.source) == id())
    ports.insert(routing_.ports(id(), route.source).front());
  for (const std::uint32_t index : ports) forward(*switch_ports_[index], packets().copy(*packet));
  return_credits(*packet, now());
  packets().release(packet);
}

// The reduction tree is the multicast tree from the group's first member. Partial sums climb it to that
// member's switch, which multicasts the total.
void Switch::reduce(Packet* packet) {
  const Port& ingress = port(packet->ingress_port);
  const std::set<HostId>& members = groups().members(packet->route.destination);
  const HostId first_member = members.empty() ? kNoHost : *members.begin();
  const auto ports_to_root = routing_.ports(id(), first_member);
  if (ports_to_root.empty()) return drop(ingress, packet, DropReason::kNoRoute);

  const bool is_root = routing_.switch_of(first_member) == id();
  std::set<std::uint32_t> child_ports = routing_.multicast_ports(id(), first_member, members);
  if (is_root) child_ports.insert(ports_to_root.front());
  if (!child_ports.contains(ingress.index())) return drop(ingress, packet, DropReason::kNoRoute);

  return_credits(*packet, now());
  if (!reducer_.add(packet, child_ports.size(), spec_.reduction_slots.value_or(1))) return;
  if (!is_root) return forward(*switch_ports_[ports_to_root.front()], packet);
  packet->is_reduced = true;
  packet->route.source = first_member;
  multicast(packet);
}

[[gnu::noinline]] void Switch::mark_congestion(const Port& port, Packet& packet) {
  packet.ecn = Ecn::kCongestionExperienced;
  ++counters().ecn_marks;
  if (context().observer != nullptr) context().observer->marked(port, packet);
}

void Switch::for_each_waiting(const WaitingVisitor& visit) const {
  for (const auto& switch_port : switch_ports_) {
    const Port& egress = switch_port->port;
    for (unsigned priority = 0; priority < kPriorities; ++priority) {
      const Lane& lane = switch_port->lanes[priority];
      if (const Packet* held = egress.flow_control().held_packet(priority))
        visit(egress, lane.last_moved, *held);
      for (const Packet* packet = lane.queue.front(); packet != nullptr; packet = packet->next)
        visit(egress, lane.last_moved, *packet);
    }
  }
}

}  // namespace verbatim::fabric
