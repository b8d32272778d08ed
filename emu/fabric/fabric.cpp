#include "emu/fabric/fabric.hpp"

#include <algorithm>

namespace verbatim::fabric {

Fabric::Fabric(Medium& medium, const Topology& topology, const SwitchSpec& spec, std::span<Port* const> hosts)
    : routing_(topology), hosts_(hosts.begin(), hosts.end()) {
  for (NodeId node = topology.hosts; node < topology.nodes(); ++node) {
    switches_.push_back(std::make_unique<Switch>(medium, node, spec, routing_));
  }
  for (const Topology::Link& link : topology.links) {
    const auto end = [&](NodeId node) -> Port& {
      return node < hosts_.size() ? *hosts_[node] : switches_[node - hosts_.size()]->add_port(link.spec);
    };
    links_.push_back(&end(link.a));
    Port::connect(*links_.back(), end(link.b), link.spec);
  }
  if (!spec.credits) return;
  // A packet cannot leave faster than it comes, so it is cut through only where no way on is faster.
  std::vector<double> fastest(topology.nodes());
  for (const Topology::Link& link : topology.links) {
    for (const NodeId node : {link.a, link.b})
      fastest[node] = std::max(fastest[node], link.spec.rate.bits_per_second());
  }
  for (Port* const one : links_) {
    for (Port* const port : {one, &one->peer()}) {
      const NodeId next = port->peer().node().id();
      port->use_credits(*spec.credits,
                        next >= topology.hosts && port->link().rate.bits_per_second() >= fastest[next]);
    }
  }
}

void Fabric::reroute(std::size_t link) {
  routing_.set_link_up(link, links_[link]->up());
  ++route_changes_;
}

void Fabric::begin_outage(std::size_t link) {
  links_[link]->begin_outage();
  links_[link]->peer().begin_outage();
  reroute(link);
}

void Fabric::end_outage(std::size_t link) {
  links_[link]->end_outage();
  links_[link]->peer().end_outage();
  reroute(link);
}

void Fabric::set_loss(std::size_t link, double probability) {
  links_[link]->set_loss(probability);
  links_[link]->peer().set_loss(probability);
}

std::vector<NodeId> Fabric::path(const Route& route) {
  std::vector<NodeId> nodes;
  const Port* port = route.source == route.destination ? nullptr : hosts_[route.source];
  while (port != nullptr && port->peer().node().id() >= hosts_.size()) {
    nodes.push_back(port->peer().node().id());
    port = switches_[nodes.back() - hosts_.size()]->egress(route);
  }
  return nodes;
}

Counters Fabric::counters() const {
  Counters total;
  const auto add = [&](const Counters& node) {
    total.data_packet_hops += node.data_packet_hops;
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
