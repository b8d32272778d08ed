#include "emu/fabric/fabric.hpp"

#include <algorithm>

#include "emu/fabric/switches/deadlock.hpp"

namespace verbatim::fabric {

Fabric::Fabric(Context& context, const Topology& topology, SwitchSpec spec, std::span<Port* const> host_ports,
               std::span<Context* const> node_contexts)
    : context_(context),
      spec_(std::move(spec)),
      routing_(topology),
      host_ports_(host_ports.begin(), host_ports.end()) {
  if (spec_.reduction_slots && topology.node_count() > topology.hosts) context.groups->enable_reduction();
  share_settings(node_contexts);
  for (const Topology::Link& link : topology.links)
    longest_link_delay_ = std::max(longest_link_delay_, link.spec.delay);

  factory_ = kind().make_switch_factory({.spec = spec_,
                                         .routing = routing_,
                                         .hosts = topology.hosts,
                                         .longest_link_delay = longest_link_delay_,
                                         .report_deadlocks = [this] { report_deadlocks(); }});
  for (NodeId node = topology.hosts; node < topology.node_count(); ++node)
    switches_.push_back(factory_->make_switch(node_contexts.empty() ? context : *node_contexts[node], node));
  for (const Topology::Link& link : topology.links) add_link(link);
  for (const auto& node : switches_) node->link_rates_changed();
  if (spec_.reroute_delay > Time{}) route_manager_.emplace(context.scheduler);
}

void Fabric::share_settings(std::span<Context* const> node_contexts) {
  context_.arbitration = spec_.arbitration;
  if (spec_.pfc) context_.pause_quanta = spec_.pfc->quanta;
  partition_contexts_.insert(node_contexts.begin(), node_contexts.end());
  for (Context* partition : partition_contexts_) {
    partition->arbitration = context_.arbitration;
    partition->pause_quanta = context_.pause_quanta;
    partition->groups = context_.groups;
    partition->packets.share_surplus_with(context_.packets);
  }
}

void Fabric::add_link(const Topology::Link& link) {
  const bool leads_to_host = !is_switch(link.a) || !is_switch(link.b);
  const LinkSpec cable = leads_to_host ? link.spec : factory_->link_between_switches(link.spec);
  const auto make_end = [&](NodeId node) -> Port& {
    Port& port = is_switch(node) ? switch_at(node).add_port(cable, leads_to_host) : *host_ports_[node];
    if (kind().uses_credits) port.use_credits(spec_.credits);
    return port;
  };
  Port& first = make_end(link.a);
  Port& second = make_end(link.b);
  Port::connect(first, second, cable);
  links_.push_back(&first);
}

void Fabric::invalidate_cached_paths() {
  ++context_.route_epoch;
  for (Context* partition : partition_contexts_) partition->route_epoch = context_.route_epoch;
}

void Fabric::link_changed(std::size_t link) {
  invalidate_cached_paths();  // a static route applies only while its link is up
  // An event has one integer argument, so the state of the link goes in its lowest bit.
  const std::uint64_t link_and_is_up = 2 * link + static_cast<std::uint64_t>(links_[link]->is_up());
  if (!route_manager_) return reroute(link_and_is_up);
  route_manager_->schedule(route_manager_->now() + spec_.reroute_delay, reroute_, link_and_is_up);
}

void Fabric::reroute(std::uint64_t link_and_is_up) {
  routing_.set_link_up(link_and_is_up / 2, link_and_is_up % 2 != 0);
  invalidate_cached_paths();
  ++route_version_;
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
  const std::array ends{links_[link], &links_[link]->peer()};
  for (Port* const end : ends) end->set_link(spec);
  for (Port* const end : ends) {
    if (is_switch(end->node().id())) switch_at(end->node().id()).link_rates_changed();
  }
}

void Fabric::set_static_route(NodeId switch_id, HostId destination, std::size_t link, bool is_present) {
  const Port& port = links_[link]->node().id() == switch_id ? *links_[link] : links_[link]->peer();
  if (is_present) {
    switch_at(switch_id).add_static_route(destination, port.index());
  } else {
    switch_at(switch_id).remove_static_route(destination, port.index());
  }
  invalidate_cached_paths();
  ++route_version_;
}

std::vector<NodeId> Fabric::path(const Route& route) {
  std::vector<NodeId> crossed;
  const Port* port = route.source == route.destination ? nullptr : host_ports_[route.source];
  while (port != nullptr && is_switch(port->peer().node().id())) {
    const NodeId next = port->peer().node().id();
    const bool is_loop = std::ranges::count(crossed, next) > 0;
    crossed.push_back(next);
    port = is_loop ? nullptr : switch_at(next).current_egress(route);
  }
  return crossed;
}

// A queue counts as stalled when it has been blocked for longer than a credit, or the frame that lifts a
// pause, can be on its way. The factor of 4 and the 50 us are margins that were chosen. The threshold must
// also pass before the PFC watchdog empties the queue. When no event is left, nothing is on its way, and the
// threshold is 0.
Time Fabric::stall_threshold() const {
  if (context_.scheduler.empty()) return {};
  const Time threshold = 4 * (longest_link_delay_ + spec_.latency) + 50us;
  const bool has_watchdog = spec_.pfc && spec_.pfc->watchdog;
  return has_watchdog ? std::min(threshold, spec_.pfc->watchdog->detect / 2) : threshold;
}

std::vector<Queue> Fabric::stalled_queues() const {
  return find_stalled_queues(switches_, stall_threshold());
}

void Fabric::report_deadlocks() {
  if (context_.observer == nullptr) return;
  for (const std::vector<Queue>& cycle : find_deadlocks(switches_, stall_threshold()))
    context_.observer->deadlocked(cycle);
}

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
  for (const Port* port : host_ports_) add(port->node().counters());
  for (const auto& node : switches_) add(node->counters());
  return total;
}

}  // namespace verbatim::fabric
