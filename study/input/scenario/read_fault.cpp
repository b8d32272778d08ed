#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "study/input/scenario/reader.hpp"

namespace verbatim::study {
namespace {

using fabric::NodeId;
using fabric::Topology;

// A bare number is a host's.
std::vector<NodeId> read_nodes(const Topology& topology, const Field& field) {
  std::vector<NodeId> found = topology.find(lower_case(field.text()));
  if (found.empty()) found = topology.find("host" + field.text());
  if (found.empty())
    field.fail(fmt::format("there is no node '{}'. Use one of: {}", field.text(), topology.names()));
  return found;
}

std::vector<NodeId> read_hosts(const Topology& topology, const Field& field) {
  std::vector<NodeId> nics = read_nodes(topology, field);
  if (nics.front() >= topology.hosts)
    field.fail(fmt::format("{} is a switch. Name a host, such as host0", field.text()));
  return nics;
}

NodeId read_switch(const Topology& topology, const Field& field) {
  const NodeId node = read_nodes(topology, field).front();
  if (node < topology.hosts)
    field.fail(fmt::format("{} is a host. Name a switch; the nodes are {}", field.text(), topology.names()));
  return node;
}

std::vector<std::size_t> links_of(const Topology& topology, const std::vector<NodeId>& nodes) {
  std::vector<std::size_t> links;
  for (std::size_t index = 0; index < topology.links.size(); ++index) {
    const Topology::Link& link = topology.links[index];
    if (std::ranges::count(nodes, link.a) + std::ranges::count(nodes, link.b) > 0) links.push_back(index);
  }
  return links;
}

std::vector<std::size_t> links_between(const Topology& topology, const Field& place, const Field& from,
                                       const Field& to) {
  std::vector<std::size_t> links;
  for (const NodeId one : read_nodes(topology, from)) {
    for (const NodeId other : read_nodes(topology, to))
      std::ranges::copy(topology.links_between(one, other), std::back_inserter(links));
  }
  if (!links.empty()) return links;
  const NodeId a = read_nodes(topology, from).front();
  constexpr int kMostNamed = 8;
  std::string neighbours;
  int count = 0;
  for (const Topology::Link& link : topology.links) {
    if ((link.a == a || link.b == a) && count++ < kMostNamed)
      neighbours += " " + topology.name(link.a == a ? link.b : link.a);
  }
  place.fail(fmt::format("no link joins {0} and {1}. Use a neighbour of {0}:{2}{3}", from.text(), to.text(),
                         neighbours, count > kMostNamed ? " ..." : ""));
}

std::vector<std::size_t> read_link(const Topology& topology, const Field& field) {
  const std::vector<Field> ends = field.items();
  if (ends.size() != 2) field.fail("a link has two ends. Write it as in [host0, leaf0]");
  return links_between(topology, field, ends[0], ends[1]);
}

void read_impairment(const Topology& topology, const Field& field, Fault& fault) {
  fault.kind = Fault::Kind::kImpairment;
  fault.links = read_link(topology, field.required("link", "[host0, leaf0]"));
  if (!field.has("loss") && !field.has("corruption") && !field.has("rate"))
    field.fail("nothing is wrong with this link. Add `loss: 0.001`, `corruption: 0.001` or `rate: 100Gbps`");
  if (field.has("loss")) fault.loss = field.get("loss", {}).as(parse_probability);
  if (field.has("corruption")) fault.corruption = field.get("corruption", {}).as(parse_probability);
  if (!field.has("rate")) return;
  const Field rate = field.get("rate", {});
  fault.rate = rate.rate();
  const Rate own = topology.links[fault.links.front()].spec.rate;
  if (fault.rate->bits_per_second() > own.bits_per_second())
    rate.fail(fmt::format("a fault cannot speed a link up. Use at most its {}", exact(own)));
}

void read_static_route(const machine::ClusterSpec& cluster, const Field& route, Fault& fault) {
  const Topology& topology = cluster.topology;
  route.with_keys({"switch", "to", "via"});
  if (cluster.switches.kind == fabric::Kind::kVoq)
    route.fail("a scheduled fabric sprays its cells over all links, and has no routes. Remove this fault");
  fault.kind = Fault::Kind::kStaticRoute;
  const Field at = route.required("switch", "leaf0");
  fault.route_at = read_switch(topology, at);
  fault.nics = read_hosts(topology, route.required("to", "host5"));
  fault.links = {links_between(topology, route, at, route.required("via", "spine1")).front()};
}

void read_moved_gids(const Topology& topology, const Field& field, Fault& fault) {
  if (!field.as(parse_boolean)) return;
  for (const std::size_t link : fault.links) {
    for (const NodeId end : {topology.links[link].a, topology.links[link].b}) {
      if (end < topology.hosts) fault.nics.push_back(end);
    }
  }
  if (fault.kind != Fault::Kind::kOutage || fault.nics.empty())
    field.fail("only a host's link that goes down moves GIDs. Name a host in link_down, or remove this");
}

}  // namespace

void Reader::read_fault(const Field& field) {
  field.with_keys({"at", "after", "for", "link_down", "switch_down", "host_down", "link", "loss",
                   "corruption", "rate", "stuck_receiver", "static_route", "moves_gids"});
  const auto count = [&](const Words& keys) {
    return std::ranges::count_if(keys, [&](std::string_view key) { return field.has(key); });
  };
  const bool impairs = count({"link", "loss", "corruption", "rate"}) > 0;
  if (count({"link_down", "switch_down", "host_down", "stuck_receiver", "static_route"}) != (impairs ? 0 : 1))
    field.fail(
        "a fault is one of link_down, switch_down, host_down, stuck_receiver, static_route, or link with "
        "loss, "
        "corruption or rate. Write one of them");
  const Topology& topology = scenario.cluster.topology;
  Fault fault;
  fault.place = field.place();
  if (impairs) {
    read_impairment(topology, field, fault);
  } else if (field.has("link_down")) {
    fault.links = read_link(topology, field.get("link_down", {}));
  } else if (field.has("switch_down")) {
    fault.links = links_of(topology, {read_switch(topology, field.get("switch_down", {}))});
  } else if (field.has("host_down")) {
    fault.links = links_of(topology, read_hosts(topology, field.get("host_down", {})));
  } else if (field.has("stuck_receiver")) {
    fault.kind = Fault::Kind::kStuckReceiver;
    fault.nics = read_hosts(topology, field.get("stuck_receiver", {}));
  } else {
    read_static_route(scenario.cluster, field.get("static_route", {}), fault);
  }
  if (field.has("moves_gids")) read_moved_gids(topology, field.get("moves_gids", {}), fault);
  if (field.has("after")) {
    if (field.has("at")) field.fail("it has both 'at' and 'after'. Remove one");
    const Field after = field.section("after", {"host", "sent"});
    fault.after = {host(after.required("host", "0")), after.required("sent", "1MB").size()};
  } else {
    fault.at = field.get("at", "0ns").time();
  }
  if (field.has("for")) fault.duration = field.get("for", {}).time();
  scenario.faults.push_back(std::move(fault));
}

}  // namespace verbatim::study
