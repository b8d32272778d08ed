#include "emu/fabric/fabric.hpp"

#include <algorithm>

#include "emu/fabric/switches/credit_switch.hpp"
#include "emu/fabric/switches/deadlock.hpp"
#include "emu/fabric/switches/ethernet_switch.hpp"

namespace verbatim::fabric {

Fabric::Fabric(Medium& medium, const Topology& topology, SwitchSpec spec, std::span<Port* const> hosts,
               std::span<Medium* const> media)
    : medium_(medium), spec_(std::move(spec)), routing_(topology), hosts_(hosts.begin(), hosts.end()) {
  medium.arbitration = spec_.arbitration;
  if (spec_.pfc) medium.pause_quanta = spec_.pfc->quanta;
  if (spec_.reduction_slots && topology.nodes() > topology.hosts) medium.groups->offer_reduction();
  media_.insert(media.begin(), media.end());
  for (Medium* own : media_) {
    own->arbitration = medium.arbitration;
    own->pause_quanta = medium.pause_quanta;
    own->groups = medium.groups;
    own->packets.share_with(medium.packets);
  }
  for (const Topology::Link& link : topology.links)
    longest_delay_ = std::max(longest_delay_, link.spec.delay);
  if (spec_.kind == Kind::kVoq && routing_.home(0) >= topology.hosts)
    chassis_.round_trip =
        2 * std::max(routing_.reach(routing_.home(0)), 1U) * (longest_delay_ + spec_.latency);

  for (NodeId node = topology.hosts; node < topology.nodes(); ++node)
    switches_.push_back(make_switch(media.empty() ? medium : *media[node], node));
  for (const Topology::Link& link : topology.links) {
    const bool to_host = std::min(link.a, link.b) < topology.hosts;
    LinkSpec cable = link.spec;
    if (spec_.kind == Kind::kVoq && !to_host)
      cable.rate = Rate(cable.rate.bits_per_second() * spec_.voq.speedup);
    const auto end = [&](NodeId node) -> Port& {
      Port& port =
          node < hosts_.size() ? *hosts_[node] : switches_[node - hosts_.size()]->add_port(cable, to_host);
      if (spec_.uses_credits()) port.use_credits(spec_.credits);
      return port;
    };
    links_.push_back(&end(link.a));
    Port::connect(*links_.back(), end(link.b), cable);
  }
  for (const auto& node : switches_) set_cut_through(*node);
  if (spec_.reroute_delay > Time{}) manager_.emplace(medium.scheduler);
}

std::unique_ptr<Switch> Fabric::make_switch(Medium& medium, NodeId id) {
  if (spec_.uses_credits()) return std::make_unique<CreditSwitch>(medium, id, spec_, routing_);
  if (spec_.kind == Kind::kVoq)
    return std::make_unique<ScheduledSwitch>(medium, id, spec_, routing_, chassis_);
  return std::make_unique<EthernetSwitch>(medium, id, spec_, routing_, [this] { report_deadlocks(); });
}

// A packet cannot leave faster than it comes, so it is cut through only where no way on is faster.
void Fabric::set_cut_through(const Node& node) {
  if (!spec_.uses_credits() || node.id() < hosts_.size()) return;
  const Switch& at = *switches_[node.id() - hosts_.size()];
  const auto rate = [&](std::uint32_t index) { return at.port(index).link().rate.bits_per_second(); };
  double fastest = 0;
  for (std::uint32_t index = 0; index < at.ports(); ++index) fastest = std::max(fastest, rate(index));
  for (std::uint32_t index = 0; index < at.ports(); ++index)
    at.port(index).peer().set_peer_cuts_through(rate(index) >= fastest);
}

void Fabric::void_itineraries() {
  ++medium_.edition;
  for (Medium* own : media_) own->edition = medium_.edition;
}

void Fabric::link_changed(std::size_t link) {
  void_itineraries();  // a static route holds only while its link is up
  const std::uint64_t link_and_state = 2 * link + static_cast<std::uint64_t>(links_[link]->up());
  if (!manager_) return reroute(link_and_state);
  manager_->schedule(manager_->now() + spec_.reroute_delay, reroute_, link_and_state);
}

void Fabric::reroute(std::uint64_t link_and_state) {
  routing_.set_link_up(link_and_state / 2, link_and_state % 2 != 0);
  void_itineraries();
  ++route_changes_;
}

void Fabric::begin_outage(std::size_t link) {
  links_[link]->begin_outage();
  links_[link]->peer().begin_outage();
  link_changed(link);
}

void Fabric::end_outage(std::size_t link) {
  links_[link]->end_outage();
  links_[link]->peer().end_outage();
  link_changed(link);
}

void Fabric::set_link(std::size_t link, const LinkSpec& spec) {
  for (Port* const end : {links_[link], &links_[link]->peer()}) end->set_link(spec);
  for (Port* const end : {links_[link], &links_[link]->peer()}) set_cut_through(end->node());
}

void Fabric::set_static_route(NodeId at, HostId destination, std::size_t link, bool present) {
  const Port& end = links_[link]->node().id() == at ? *links_[link] : links_[link]->peer();
  Switch& owner = *switches_[at - hosts_.size()];
  present ? owner.pin(destination, end.index()) : owner.unpin(destination, end.index());
  void_itineraries();
  ++route_changes_;
}

std::vector<NodeId> Fabric::path(const Route& route) {
  std::vector<NodeId> nodes;
  const Port* port = route.source == route.destination ? nullptr : hosts_[route.source];
  while (port != nullptr && port->peer().node().id() >= hosts_.size()) {
    const NodeId next = port->peer().node().id();
    const bool loops = std::ranges::count(nodes, next) > 0;
    nodes.push_back(next);
    port = loops ? nullptr : switches_[next - hosts_.size()]->egress(route);
  }
  return nodes;
}

// Longer than a credit, or the frame that lifts a pause, can be on its way.
Time Fabric::stall_age() const {
  if (medium_.scheduler.empty()) return {};
  const Time age = 4 * (longest_delay_ + spec_.latency) + 50us;
  return spec_.pfc && spec_.pfc->watchdog ? std::min(age, spec_.pfc->watchdog->detect / 2) : age;
}

void Fabric::report_deadlocks() {
  if (medium_.observer == nullptr) return;
  for (const std::vector<Queue>& cycle : find_deadlocks(switches_, stall_age()))
    medium_.observer->deadlocked(cycle);
}

std::vector<Queue> Fabric::stalled() const { return stalled_queues(switches_, stall_age()); }

Counters Fabric::counters() const {
  Counters total;
  const auto add = [&](const Counters& node) {
    total.data_packet_hops += node.data_packet_hops;
    total.last_sent = std::max(total.last_sent, node.last_sent);
    total.cell_hops += node.cell_hops;
    total.drops += node.drops;
    total.pfc_pauses += node.pfc_pauses;
    total.ecn_marks += node.ecn_marks;
    total.queue_peak_bytes = std::max(total.queue_peak_bytes, node.queue_peak_bytes);
  };
  for (const Port* host : hosts_) add(host->node().counters());
  for (const auto& node : switches_) add(node->counters());
  return total;
}

}  // namespace verbatim::fabric
