#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "study/input/reader.hpp"

namespace verbatim::study {
namespace {

std::vector<std::size_t> read_link(const fabric::Topology& topology, const Field& field) {
  const std::vector<Field> ends = field.items();
  if (ends.size() != 2) field.fail("a link has two ends. Write it as in [host0, leaf0]");
  const auto nodes = [&](const Field& end) {
    std::vector<fabric::NodeId> found = topology.find(lower_case(end.text()));
    if (found.empty())
      end.fail(fmt::format("there is no node '{}'. Use one of: {}", end.text(), topology.names()));
    return found;
  };
  std::vector<std::size_t> links;
  for (const fabric::NodeId one : nodes(ends[0])) {
    for (const fabric::NodeId other : nodes(ends[1]))
      std::ranges::copy(topology.links_between(one, other), std::back_inserter(links));
  }
  if (!links.empty()) return links;
  const fabric::NodeId a = nodes(ends[0]).front();
  constexpr int kMostNamed = 8;
  std::string neighbours;
  int count = 0;
  for (const fabric::Topology::Link& link : topology.links) {
    if ((link.a == a || link.b == a) && count++ < kMostNamed)
      neighbours += " " + topology.name(link.a == a ? link.b : link.a);
  }
  field.fail(fmt::format("no link joins {0} and {1}. Use a neighbour of {0}:{2}{3}", ends[0].text(),
                         ends[1].text(), neighbours, count > kMostNamed ? " ..." : ""));
}

}  // namespace

void Reader::read_fault(const Field& field) {
  field.with_keys({"at", "after", "for", "link_down", "link", "loss", "moves_gids"});
  Fault fault;
  fault.place = field.place();
  const bool lossy = field.has("link") || field.has("loss");
  if (lossy == field.has("link_down"))
    field.fail("a fault is either `link_down: [a, b]` or `link: [a, b], loss: 0.001`. Write one of them");
  fault.links =
      read_link(scenario.cluster.topology, field.required(lossy ? "link" : "link_down", "[host0, leaf0]"));
  if (lossy) fault.loss = field.required("loss", "0.001").as(parse_probability);
  if (field.has("moves_gids") && field.get("moves_gids", {}).as(parse_boolean)) {
    const fabric::Topology& topology = scenario.cluster.topology;
    for (const std::size_t link : fault.links) {
      for (const fabric::NodeId end : {topology.links[link].a, topology.links[link].b}) {
        if (end < topology.hosts) fault.readdressed.push_back(end);
      }
    }
    if (lossy || fault.readdressed.empty())
      field.get("moves_gids", {})
          .fail("only a host's link that goes down moves GIDs. Name a host in link_down, or remove this");
  }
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
