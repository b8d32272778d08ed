// Reads a topology that is written out link by link:
//
//   links: [[host0..3, leaf0], {link: [leaf0, spine0..1], rate: 800Gbps, count: 2}]
//
// Nodes are not declared. A node exists because a link names it.
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "study/input/limits.hpp"
#include "study/input/scenario/sections.hpp"

namespace verbatim::study {
namespace {

// A node's name is its tier and a number. Nodes get their ids in this order of the tiers.
constexpr std::array<std::string_view, 5> kTierNames{"host", "leaf", "spine", "core", "switch"};
constexpr std::size_t kHostTier = 0;

// One node, as in leaf3, or several, as in host0..7.
struct NodeRange {
  std::size_t tier;
  std::uint32_t first;
  std::uint32_t last;

  std::uint64_t size() const { return last - first + 1; }
};

// One item of `links`. It joins every node of one range to every node of the other.
struct LinkGroup {
  Field field;
  NodeRange from;
  NodeRange to;
  fabric::LinkSpec spec;
  std::uint32_t cables_per_pair;
};

// Parses leaf3, host0..7 or host0..host7.
std::optional<NodeRange> parse_node_range(std::string_view name) {
  const auto* const tier =
      std::ranges::find_if(kTierNames, [&](std::string_view prefix) { return name.starts_with(prefix); });
  if (tier == kTierNames.end()) return std::nullopt;
  const std::string_view numbers = name.substr(tier->size());
  const std::size_t dots = numbers.find("..");
  std::string_view last_text = dots == std::string_view::npos ? numbers : numbers.substr(dots + 2);
  if (last_text.starts_with(*tier)) last_text.remove_prefix(tier->size());
  try {
    const std::uint64_t first = parse_integer(numbers.substr(0, dots), 0, kMaxHosts - 1);
    const std::uint64_t last = parse_integer(last_text, first, kMaxHosts - 1);
    return NodeRange{.tier = static_cast<std::size_t>(tier - kTierNames.begin()),
                     .first = static_cast<std::uint32_t>(first),
                     .last = static_cast<std::uint32_t>(last)};
  } catch (const ValueError&) {
    return std::nullopt;
  }
}

NodeRange read_node_range(const Field& field) {
  if (const std::optional<NodeRange> range = parse_node_range(to_lower(field.text()))) return *range;
  field.fail(fmt::format(
      "'{}' is not the name of a node. Write host, leaf, spine, core or switch, and then a number or "
      "an ascending range, as in leaf0 or host0..7",
      field.text()));
}

// An item is either a pair of names, or a map that has the pair under `link`.
LinkGroup read_link_group(const Field& item, const fabric::LinkSpec& default_link) {
  constexpr std::uint32_t kMaxCablesPerPair = 1024;
  const bool is_map = item.node().kind == Node::Kind::kMap;
  if (is_map) item.check_keys({"link", "rate", "delay", "count"});
  const Field pair = is_map ? item.require("link", "[host0, leaf0]") : item;
  const std::vector<Field> ends = pair.items();
  if (ends.size() != 2) pair.fail("a link has two ends. Write it as in [host0, leaf0]");
  return {.field = item,
          .from = read_node_range(ends[0]),
          .to = read_node_range(ends[1]),
          .spec = is_map ? read_link_spec(item, default_link) : default_link,
          .cables_per_pair = is_map ? item.get("count", "1").as_integer(1, kMaxCablesPerPair) : 1};
}

class CustomTopologyBuilder {
 public:
  explicit CustomTopologyBuilder(const std::array<std::uint32_t, kTierNames.size()>& tier_sizes) {
    topology_.hosts = tier_sizes[kHostTier];
    for (std::size_t tier = kHostTier + 1; tier < kTierNames.size(); ++tier) {
      first_node_of_tier_.at(tier) = topology_.node_count();
      if (tier_sizes.at(tier) > 0)
        topology_.tiers.push_back({.name = std::string(kTierNames.at(tier)), .count = tier_sizes.at(tier)});
    }
    has_link_.resize(topology_.node_count());
  }

  void add_links(const LinkGroup& group) {
    if (topology_.links.size() + group.from.size() * group.to.size() * group.cables_per_pair >
        kMaxTopologyLinks)
      group.field.fail(fmt::format("this makes more than {} links. Use fewer", kMaxTopologyLinks));
    const fabric::NodeId from_base = first_node_of_tier_.at(group.from.tier);
    const fabric::NodeId to_base = first_node_of_tier_.at(group.to.tier);
    for (std::uint32_t from = group.from.first; from <= group.from.last; ++from) {
      for (std::uint32_t to = group.to.first; to <= group.to.last; ++to) {
        for (std::uint32_t cable = 0; cable < group.cables_per_pair; ++cable)
          add_link(group, from_base + from, to_base + to);
      }
    }
  }

  // A node with no link is reported at `links`.
  fabric::Topology finish(const Field& links) && {
    for (fabric::NodeId node = 0; node < has_link_.size(); ++node) {
      if (!has_link_[node])
        links.fail(fmt::format("{} has no link. Number nodes from 0, without gaps", topology_.name(node)));
    }
    return std::move(topology_);
  }

 private:
  void add_link(const LinkGroup& group, fabric::NodeId from, fabric::NodeId to) {
    if (from == to)
      group.field.fail(fmt::format("the link joins {} to itself. Correct one end", topology_.name(from)));
    for (const fabric::NodeId node : {from, to}) {
      if (node < topology_.hosts && has_link_[node]) {
        group.field.fail(
            fmt::format("{} already has a link. Remove one. To give each host more NICs, set host.nics",
                        topology_.name(node)));
      }
      has_link_[node] = true;
    }
    topology_.links.push_back({.a = from, .b = to, .spec = group.spec});
  }

  fabric::Topology topology_;
  std::array<fabric::NodeId, kTierNames.size()> first_node_of_tier_{};
  std::vector<bool> has_link_;  // Indexed by node.
};

}  // namespace

fabric::Topology read_custom_topology(const Field& links, const fabric::LinkSpec& default_link) {
  // Node ids depend on the sizes of all tiers, so every item is read before any link is added.
  std::vector<LinkGroup> groups;
  std::array<std::uint32_t, kTierNames.size()> tier_sizes{};
  for (const Field& item : links.items()) {
    const LinkGroup& group = groups.emplace_back(read_link_group(item, default_link));
    for (const NodeRange& range : {group.from, group.to})
      tier_sizes.at(range.tier) = std::max(tier_sizes.at(range.tier), range.last + 1);
  }
  if (tier_sizes[kHostTier] == 0) links.fail("no link names a host. Add one, as in [host0..3, switch0]");
  CustomTopologyBuilder builder(tier_sizes);
  for (const LinkGroup& group : groups) builder.add_links(group);
  return std::move(builder).finish(links);
}

}  // namespace verbatim::study
