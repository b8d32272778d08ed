// A topology that is written out link by link. Its nodes are those that the links name.
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "study/input/scenario/limits.hpp"
#include "study/input/scenario/reader.hpp"

namespace verbatim::study {
namespace {

constexpr std::array<std::string_view, 5> kTiers{"host", "leaf", "spine", "core", "switch"};

// As in leaf3, or host0..7.
struct Nodes {
  std::size_t tier;
  std::uint32_t first;
  std::uint32_t last;

  std::uint64_t count() const { return last - first + 1; }
};

struct Bundle {
  Field place;
  std::array<Nodes, 2> ends;
  fabric::LinkSpec spec;
  std::uint32_t cables;
};

Nodes read_nodes(const Field& field) {
  const std::string name = lower_case(field.text());
  for (std::size_t tier = 0; tier < kTiers.size(); ++tier) {
    if (!name.starts_with(kTiers.at(tier))) continue;
    const std::string_view numbers = std::string_view(name).substr(kTiers.at(tier).size());
    const std::size_t dots = numbers.find("..");
    std::string_view last = dots == std::string_view::npos ? numbers : numbers.substr(dots + 2);
    if (last.starts_with(kTiers.at(tier))) last.remove_prefix(kTiers.at(tier).size());
    try {
      const std::uint64_t first = parse_integer(numbers.substr(0, dots), 0, kMostHosts - 1);
      return {tier, static_cast<std::uint32_t>(first),
              static_cast<std::uint32_t>(parse_integer(last, first, kMostHosts - 1))};
    } catch (const ValueError&) {
      break;
    }
  }
  field.fail(
      fmt::format("'{}' names no node. Write host, leaf, spine, core or switch and then a number or a "
                  "rising range, as in leaf0 or host0..7",
                  field.text()));
}

Bundle read_bundle(const Field& item, const fabric::LinkSpec& usual) {
  const bool plain = item.node().kind != Node::Kind::kMap;
  const Field pair =
      plain ? item : item.with_keys({"link", "rate", "delay", "count"}).required("link", "[host0, leaf0]");
  const std::vector<Field> ends = pair.items();
  if (ends.size() != 2) pair.fail("a link has two ends. Write it as in [host0, leaf0]");
  return {item,
          {read_nodes(ends[0]), read_nodes(ends[1])},
          plain ? usual : read_link_spec(item, usual),
          plain ? 1 : item.get("count", "1").integer(1, 1024)};
}

void add_links(fabric::Topology& topology, const Bundle& bundle, std::span<const fabric::NodeId> firsts,
               std::vector<bool>& attached) {
  const auto& [one, other] = bundle.ends;
  if (topology.links.size() + one.count() * other.count() * bundle.cables > kMostLinks)
    bundle.place.fail(fmt::format("this makes more than {} links. Use fewer", kMostLinks));
  for (std::uint64_t at = 0; at < one.count() * other.count() * bundle.cables; ++at) {
    const std::uint64_t pair = at / bundle.cables;
    const auto a = static_cast<fabric::NodeId>(firsts[one.tier] + one.first + pair / other.count());
    const auto b = static_cast<fabric::NodeId>(firsts[other.tier] + other.first + pair % other.count());
    if (a == b) bundle.place.fail(fmt::format("it joins {} to itself. Correct one end", topology.name(a)));
    for (const fabric::NodeId end : {a, b}) {
      if (end < topology.hosts && attached[end])
        bundle.place.fail(fmt::format("{} already has a link. Remove one; for more NICs, set host.nics",
                                      topology.name(end)));
      attached[end] = true;
    }
    topology.links.push_back({a, b, bundle.spec});
  }
}

}  // namespace

fabric::Topology read_graph(const Field& links, const fabric::LinkSpec& usual) {
  std::vector<Bundle> bundles;
  std::array<std::uint32_t, kTiers.size()> counts{};
  for (const Field& item : links.items()) {
    for (const Nodes& end : bundles.emplace_back(read_bundle(item, usual)).ends)
      counts.at(end.tier) = std::max(counts.at(end.tier), end.last + 1);
  }
  if (counts.front() == 0) links.fail("no link names a host. Add one, as in [host0..3, switch0]");
  fabric::Topology topology{counts.front(), {}, {}};
  std::vector<fabric::NodeId> firsts{0};
  for (std::size_t tier = 1; tier < kTiers.size(); ++tier) {
    firsts.push_back(topology.nodes());
    if (counts.at(tier) > 0) topology.tiers.push_back({std::string(kTiers.at(tier)), counts.at(tier)});
  }
  std::vector<bool> attached(topology.nodes());
  for (const Bundle& bundle : bundles) add_links(topology, bundle, firsts, attached);
  for (fabric::NodeId node = 0; node < topology.nodes(); ++node) {
    if (!attached[node])
      links.fail(fmt::format("{} has no link. Number nodes from 0, without gaps", topology.name(node)));
  }
  return topology;
}

}  // namespace verbatim::study
