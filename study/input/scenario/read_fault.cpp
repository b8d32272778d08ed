// Reads one item of the scenario's `faults` list: what fails, when, and for how long.
//
// The last argument of `require` is not a default, but an example for the error message.
#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "study/input/scenario/sections.hpp"

namespace verbatim::study {
namespace {

using fabric::NodeId;
using fabric::Topology;

// Reads a name such as leaf0 or host3, or a host's number. A host has one node for each of its NICs. The
// nodes below `topology.hosts` are NICs, and the others are switches.
std::vector<NodeId> read_named_nodes(const Topology& topology, const Field& name) {
  std::vector<NodeId> nodes = topology.find(to_lower(name.text()));
  if (nodes.empty()) nodes = topology.find("host" + name.text());
  if (nodes.empty())
    name.fail(fmt::format("there is no node '{}'. Use one of: {}", name.text(), topology.describe_names()));
  return nodes;
}

std::vector<NodeId> read_named_nics(const Topology& topology, const Field& name) {
  std::vector<NodeId> nics = read_named_nodes(topology, name);
  if (nics.front() >= topology.hosts)
    name.fail(fmt::format("{} is a switch. Name a host, such as host0", name.text()));
  return nics;
}

NodeId read_named_switch(const Topology& topology, const Field& name) {
  const NodeId node = read_named_nodes(topology, name).front();
  if (node < topology.hosts)
    name.fail(
        fmt::format("{} is a host. Name a switch. The nodes are {}", name.text(), topology.describe_names()));
  return node;
}

// Here and below, a link is an index into topology.links.
std::vector<std::size_t> find_links_of(const Topology& topology, const std::vector<NodeId>& nodes) {
  std::vector<std::size_t> links;
  for (std::size_t i = 0; i < topology.links.size(); ++i) {
    const Topology::Link& link = topology.links[i];
    if (std::ranges::count(nodes, link.a) > 0 || std::ranges::count(nodes, link.b) > 0) links.push_back(i);
  }
  return links;
}

// Returns the names of the first few neighbours, each after a space.
std::string list_neighbours(const Topology& topology, NodeId node) {
  constexpr int kMaxListed = 8;
  std::string names;
  int listed = 0;
  for (const Topology::Link& link : topology.links) {
    if (link.a != node && link.b != node) continue;
    if (listed == kMaxListed) return names + " ...";
    names += " " + topology.name(link.a == node ? link.b : link.a);
    ++listed;
  }
  return names;
}

// Returns all links between two named nodes. If there is none, reports the mistake at `parent`.
std::vector<std::size_t> read_links_between(const Topology& topology, const Field& parent, const Field& from,
                                            const Field& to) {
  const std::vector<NodeId> from_nodes = read_named_nodes(topology, from);
  const std::vector<NodeId> to_nodes = read_named_nodes(topology, to);
  std::vector<std::size_t> links;
  for (const NodeId from_node : from_nodes) {
    for (const NodeId to_node : to_nodes)
      std::ranges::copy(topology.links_between(from_node, to_node), std::back_inserter(links));
  }
  if (links.empty()) {
    parent.fail(fmt::format("no link joins {0} and {1}. Use a neighbour of {0}:{2}", from.text(), to.text(),
                            list_neighbours(topology, from_nodes.front())));
  }
  return links;
}

// Reads a pair such as [host0, leaf0].
std::vector<std::size_t> read_named_links(const Topology& topology, const Field& pair) {
  const std::vector<Field> ends = pair.items();
  if (ends.size() != 2) pair.fail("a link has two ends. Write it as in [host0, leaf0]");
  return read_links_between(topology, pair, ends[0], ends[1]);
}

// An impaired link stays up, but loses or corrupts packets, or is slower.
void read_impairment(const Topology& topology, const Field& field, Fault& fault) {
  fault.kind = Fault::Kind::kImpairment;
  fault.links = read_named_links(topology, field.require("link", "[host0, leaf0]"));
  if (!field.has("loss") && !field.has("corruption") && !field.has("rate")) {
    field.fail(
        "the fault does not say what is wrong with the link. Add `loss: 0.001`, `corruption: 0.001` or "
        "`rate: 100Gbps`");
  }
  if (field.has("loss")) fault.loss = field.get("loss").as_probability();
  if (field.has("corruption")) fault.corruption = field.get("corruption").as_probability();
  if (field.has("rate")) {
    const Field rate = field.get("rate");
    fault.rate = rate.as_rate();
    const Rate normal_rate = topology.links[fault.links.front()].spec.rate;
    if (fault.rate->bits_per_second() > normal_rate.bits_per_second())
      rate.fail(
          fmt::format("a fault cannot make a link faster. Use at most its {}", format_exact(normal_rate)));
  }
}

// A static route makes one switch forward a host's packets to a fixed neighbour, whatever the routing says.
void read_static_route(const machine::ClusterSpec& cluster, const Field& route, Fault& fault) {
  const Topology& topology = cluster.topology;
  route.check_keys({"switch", "to", "via"});
  if (cluster.switches.kind->has_voqs)
    route.fail("a scheduled fabric sprays its cells over all links, and has no routes. Remove this fault");
  fault.kind = Fault::Kind::kStaticRoute;
  const Field switch_name = route.require("switch", "leaf0");
  fault.route_switch = read_named_switch(topology, switch_name);
  fault.nics = read_named_nics(topology, route.require("to", "host5"));
  const Field next_hop = route.require("via", "spine1");
  fault.links = {read_links_between(topology, route, switch_name, next_hop).front()};
}

void read_fault_effect(const machine::ClusterSpec& cluster, const Field& field, Fault& fault) {
  const auto count_present = [&](const Words& keys) {
    return std::ranges::count_if(keys, [&](std::string_view key) { return field.has(key); });
  };
  const bool is_impairment = count_present({"link", "loss", "corruption", "rate"}) > 0;
  const auto other_effects =
      count_present({"link_down", "switch_down", "host_down", "stuck_receiver", "static_route"});
  if (other_effects + (is_impairment ? 1 : 0) != 1) {
    field.fail(
        "a fault is one of link_down, switch_down, host_down, stuck_receiver, static_route, or link with "
        "loss, corruption or rate. Write one of them");
  }
  // The three kinds of outage keep the default Fault::Kind::kOutage, and differ only in their links.
  const Topology& topology = cluster.topology;
  if (is_impairment) {
    read_impairment(topology, field, fault);
  } else if (field.has("link_down")) {
    fault.links = read_named_links(topology, field.get("link_down"));
  } else if (field.has("switch_down")) {
    fault.links = find_links_of(topology, {read_named_switch(topology, field.get("switch_down"))});
  } else if (field.has("host_down")) {
    fault.links = find_links_of(topology, read_named_nics(topology, field.get("host_down")));
  } else if (field.has("stuck_receiver")) {
    // A stuck receiver is a host whose NICs accept no packets.
    fault.kind = Fault::Kind::kStuckReceiver;
    fault.nics = read_named_nics(topology, field.get("stuck_receiver"));
  } else {
    read_static_route(cluster, field.get("static_route"), fault);
  }
}

// With `moves_gids: true`, the NICs on the failed links lose the GIDs of their IP addresses during the
// outage, and get them back at other indexes of the GID table.
void read_moves_gids(const Topology& topology, const Field& moves_gids, Fault& fault) {
  if (!moves_gids.as_boolean()) return;
  for (const std::size_t link : fault.links) {
    for (const NodeId node : {topology.links[link].a, topology.links[link].b}) {
      if (node < topology.hosts) fault.nics.push_back(node);
    }
  }
  if (fault.kind != Fault::Kind::kOutage || fault.nics.empty())
    moves_gids.fail(
        "GIDs move only when a host's link goes down. Name a host in link_down, or remove this key");
}

// A fault starts `at` a time, or `after` a host has sent a number of bytes.
void read_fault_timing(const ReadContext& context, const Field& field, Fault& fault) {
  if (field.has("after")) {
    if (field.has("at")) field.fail("the fault has both 'at' and 'after'. Remove one");
    const Field after = field.section("after", {"host", "sent"});
    fault.after = {.host = context.read_host_index(after.require("host", "0")),
                   .bytes = after.require("sent", "1MB").as_size()};
  } else {
    fault.at = field.get("at", "0ns").as_time();
  }
  if (field.has("for")) fault.duration = field.get("for").as_time();
}

}  // namespace

void read_fault(ReadContext& context, const Field& field) {
  field.check_keys({"at", "after", "for", "link_down", "switch_down", "host_down", "link", "loss",
                    "corruption", "rate", "stuck_receiver", "static_route", "moves_gids"});
  const machine::ClusterSpec& cluster = context.scenario.cluster;
  Fault fault;
  fault.location = field.location();
  read_fault_effect(cluster, field, fault);
  if (field.has("moves_gids")) read_moves_gids(cluster.topology, field.get("moves_gids"), fault);
  read_fault_timing(context, field, fault);
  context.scenario.faults.push_back(std::move(fault));
}

}  // namespace verbatim::study
